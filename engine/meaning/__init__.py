"""Pages and queries as vectors. Enter through `loading`, `keeper` or `store`: they import no optional library early."""
