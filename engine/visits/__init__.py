"""From a server's answer to a stored result."""
