"""Compares pgtether with a direct connection, PgBouncer and HAProxy. scripts/bench runs it."""
