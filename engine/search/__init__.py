"""The one search service behind the command, the site and the API."""
