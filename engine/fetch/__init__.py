"""How a request reaches a server: the download handlers, the address filter, logins and the browser."""
