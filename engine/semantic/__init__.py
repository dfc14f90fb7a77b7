"""Pages and queries as vectors. `loading`, `vector_cache` and `store` import none of the optional libraries."""
