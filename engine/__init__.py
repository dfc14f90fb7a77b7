"""Pardosa's crawler, index and search service."""
