"""What the crawl state says of a URL, a site or a run: one source for the commands and the operator's pages."""
