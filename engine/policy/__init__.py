"""Decisions about URLs, hosts and pages. Nothing here does I/O."""
