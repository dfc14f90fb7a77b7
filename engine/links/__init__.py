"""The link graph: link text, PageRank and link farms."""
