-- Runs once, when the database's volume is new.

\getenv password POSTGRES_PASSWORD

-- The proxy logs in as an ordinary role, because grants are what stop hostile SQL.
create role app login password :'password';
create database app owner app;

-- The superuser is left to `docker compose exec db psql -U postgres`.
alter role postgres password null;
