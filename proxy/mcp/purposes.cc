#include "proxy/mcp/purposes.h"

#include <algorithm>

namespace pgtether::mcp::purpose {

void read(Policy& policy) {
  // Observing would let a read-only tool write, and a spool grow without end.
  policy.mode = Mode::kEnforce;
  policy.access = Access::kReadOnly;
  // A row is held whole before it is judged.
  const Bytes most = std::max(policy.max_spool, megabytes(64));
  policy.max_bytes = std::min(policy.max_bytes.value_or(most), most);
}

void export_rows(Policy& policy) {
  read(policy);
  policy.max_rows = policy.max_catalog_rows = policy.export_max_rows;
  policy.max_bytes = policy.export_max_bytes;
  policy.statement_timeout = policy.export_timeout;
  // The transaction is the adapter's, and stands idle only while a slow link takes the last rows.
  policy.transaction_timeout.reset();
  policy.idle_in_transaction_timeout = policy.export_timeout;
}

void async_read(Policy& policy) {
  read(policy);
  if (!policy.async_timeout) return;
  policy.statement_timeout = policy.async_timeout;
  // The transaction is the adapter's, and holds this one statement.
  policy.transaction_timeout.reset();
}

void write(Policy& policy) {
  const Access access = policy.access;
  read(policy);
  policy.access = access;
  policy.is_write_call = true;
}

void approved(Policy& policy) {
  read(policy);
  policy.free_sql = true;
}

void catalog(Policy& policy) {
  approved(policy);
  policy.max_rows = policy.max_catalog_rows;
  policy.max_cost.reset();
  policy.deny_functions.clear();
}

}  // namespace pgtether::mcp::purpose
