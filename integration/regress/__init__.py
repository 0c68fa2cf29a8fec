"""PostgreSQL's own regression suite, directly and through the proxy. See scripts/regress."""
