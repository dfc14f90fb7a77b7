"""The crawl state, in SQLite or PostgreSQL. No other package holds SQL: callers get plain typed values."""
