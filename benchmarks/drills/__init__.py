"""Crawls the docweb under seeded faults, and checks that the index and the web server cannot tell."""
