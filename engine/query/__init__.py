"""The query language: text to tree to query DSL. Nothing here talks to a server."""
