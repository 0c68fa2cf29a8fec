"""A small Django project. libpq takes the host and the login from the environment."""
