"""The only code that calls the search cluster."""
