# One proxy for a team's agents and its CI.
#
#   export DB_PASSWORD=… ANALYST_SECRET=… FIXER_SECRET=…
#   pgtether serve --config config/examples/team.yaml

listen: 127.0.0.1:6433
workers: 2

profiles:
  shop:
    url: postgresql://app:${DB_PASSWORD}@localhost:5432/shop
    databases: [test_*]
  warehouse: postgresql://reader:${DB_PASSWORD}@localhost:5434/warehouse

policies:
  # The others inherit whatever they do not set.
  default:
    max_rows: 5000
    quotas:
      - {per: 1h, statements: 20000, bytes: 2GB}
  fix:
    access: read-write
    max_rows_changed: 100
  migrate:
    access: schema
    # Backfills are expected. Dropping a table or a column that holds data still trips.
    max_rows_changed: unlimited
    disposable_databases: [test_*]
    statement_timeout: 4min
    lock_timeout: 1min
    quotas: []

principals:
  # These log in to the proxy with their secret, and never learn the database's password.
  analyst:
    secret: ${ANALYST_SECRET}
  fixer:
    secret: ${FIXER_SECRET}
    policy: fix
    profiles: [shop]
    expires: 2035-01-31
  # This one logs in to PostgreSQL itself.
  ci:
    match: {user: ci, address: [127.0.0.1, 10.20.0.0/16]}
    policy: migrate
