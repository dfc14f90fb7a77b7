"""Work on the crawl state and the index together. The index is always changed first, so a crash only repeats work."""
