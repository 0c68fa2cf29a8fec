#include "proxy/cli/committed_rows.h"

namespace pgtether::cli {

void CommittedRows::add(const AuditRecord& record) {
  if (record.text("event") == "statement") add_statement(record);
  if (record.text("event") == "transaction") add_transaction(record);
}

void CommittedRows::add_statement(const AuditRecord& record) {
  const std::uint64_t row_count = record.count("rows_changed");
  if (row_count == 0 || record.text("outcome") != "ok" || record["committed"] == false) return;
  std::string digest(record.text("digest"));
  if (record["in_transaction"] == true) {
    pending_[std::string(record.text("session"))].push_back(
        {std::string(record.text("trace_id")), std::move(digest), row_count});
  } else {
    on_commit_(std::string(record.text("principal")), digest, row_count);
  }
}

void CommittedRows::add_transaction(const AuditRecord& record) {
  const auto session = pending_.find(std::string(record.text("session")));
  if (session == pending_.end()) return;
  std::vector<PendingStatement>& statements = session->second;
  if (const std::string_view savepoint = record.text("savepoint"); !savepoint.empty()) {
    while (!statements.empty() && statements.back().trace_id > savepoint) statements.pop_back();
    return;
  }
  if (record.text("outcome") == "committed") {
    const std::string principal(record.text("principal"));
    for (const PendingStatement& statement : statements)
      on_commit_(principal, statement.digest, statement.row_count);
  }
  pending_.erase(session);
}

}  // namespace pgtether::cli
