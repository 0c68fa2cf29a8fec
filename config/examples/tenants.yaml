# An assistant for each customer. Row-level security reads current_setting('app.tenant'), and each
# customer's assistants share one allowance.
#
#   export DB_PASSWORD=… ACME_CHAT_SECRET=… ACME_REPORTS_SECRET=… GLOBEX_CHAT_SECRET=…
#   pgtether serve --config config/examples/tenants.yaml

upstream: postgresql://assistant:${DB_PASSWORD}@localhost:5432/saas
# With several replicas, give redis://host here so that they share the quotas.
state: ~/.local/state/pgtether/tenants.db

policies:
  default:
    max_rows: 1000
    max_cost: 500000
    max_concurrent: 2
    statement_timeout: 10s
    deny_functions: [pg_sleep*]
    quotas:
      - {per: 1min, statements: 600}
      - {per: 1d, rows: 2000000, time: 30min, scope: tenant}

principals:
  acme_chat: &acme
    secret: ${ACME_CHAT_SECRET}
    tenant: acme
    role: tenant_acme
    settings: {app.tenant: acme}
  acme_reports:
    <<: *acme
    secret: ${ACME_REPORTS_SECRET}
  globex_chat:
    secret: ${GLOBEX_CHAT_SECRET}
    tenant: globex
    role: tenant_globex
    settings: {app.tenant: globex}
