"""Pure functions from fetched bytes to the record."""
