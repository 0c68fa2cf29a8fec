# Questions that a sample of rows cannot answer, as tools of their own. The top customers of a
# quarter do not follow from the 1000 invoices that run_sql may read, and top_customers has them.
#
#   export DB_PASSWORD=… ANALYST_SECRET=… ACME_CHAT_SECRET=…
#   pgtether mcp --config config/examples/operations.yaml --principal analyst

upstream: postgresql://assistant:${DB_PASSWORD}@localhost:5432/shop

operations:
  top_customers:
    description: The customers with the most revenue in one quarter, over all invoices
    sql: |
      select customer_id, sum(amount) as revenue
      from invoice
      where tenant = $1
        and issued_on >= make_date($2, $3 * 3 - 2, 1)
        and issued_on < make_date($2, $3 * 3 - 2, 1) + interval '3 months'
      group by customer_id
      order by revenue desc, customer_id
      limit $4
    parameters:
      - {name: tenant, from: tenant}
      - {name: year, type: int, min: 2000, max: 2100}
      - {name: quarter, type: int, min: 1, max: 4}
      - {name: top, type: int, default: 10, min: 1, max: 100}
    order_by: [revenue desc, customer_id]

policies:
  default: {max_rows: 1000}
  chat: {operations: [top_customers], free_sql: false}

principals:
  analyst: {secret: "${ANALYST_SECRET}", tenant: acme}
  acme_chat: {secret: "${ACME_CHAT_SECRET}", tenant: acme, policy: chat}
