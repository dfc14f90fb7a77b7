"""When a page leaves the index, or the public's view."""
