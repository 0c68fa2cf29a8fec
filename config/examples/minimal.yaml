# Budgets in front of one database. Clients keep their own logins and change only the port.
#
#   pgtether serve --config config/examples/minimal.yaml

upstream: postgresql://localhost:5432
listen: 127.0.0.1:6433

policies:
  default:
    access: read-only
    max_rows: 5000
    max_bytes: 8MB
    statement_timeout: 15s
