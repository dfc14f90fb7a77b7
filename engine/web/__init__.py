"""The search site, its JSON API and the operator's pages."""
