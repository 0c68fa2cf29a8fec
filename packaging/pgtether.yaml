# The configuration of pgtether.service. After a change: systemctl reload pgtether
#
# Every user can read this file. Write ${NAME} for a password, and put NAME=value in
# /etc/pgtether/environment. Every key: /usr/share/doc/pgtether/docs/configuration.md

# Clients keep their own logins and change only the port.
upstream: postgresql://localhost:5432
listen: 127.0.0.1:6433

policies:
  default:
    access: read-only
    max_rows: 10000
    max_bytes: 16MB
    statement_timeout: 30s
