"""Measures what a server timeout, a driver's cap and pgtether each stop."""
