# The user `agent` matches no principal, and so gets the default policy as it comes.

drain_timeout: 1s

policies:
  # Its timeouts are short so that the tour is.
  short_timeouts:
    access: read-write
    max_cost: 1000000
    statement_timeout: 1s
    lock_timeout: 500ms
    idle_in_transaction_timeout: 1s
    transaction_timeout: 2s
  migrate:
    access: schema

principals:
  writer: {match: {user: writer}, policy: short_timeouts}
  migrator: {match: {user: migrator}, policy: migrate}
