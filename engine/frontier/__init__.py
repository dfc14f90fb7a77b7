"""Crawl state in SQL."""
