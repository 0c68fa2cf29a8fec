#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "proxy/cli/audit.h"

namespace pgtether::cli {

// Finds the changed rows that were committed. A statement inside a transaction is held until a
// later record gives its outcome.
class CommittedRows {
 public:
  using Sink = std::function<void(const std::string& principal, const std::string& digest,
                                  std::uint64_t row_count)>;

  explicit CommittedRows(Sink on_commit) : on_commit_(std::move(on_commit)) {}

  // It ignores all but `statement` and `transaction` records.
  void add(const AuditRecord& record);

 private:
  struct PendingStatement {
    std::string trace_id;
    std::string digest;
    std::uint64_t row_count = 0;
  };

  void add_statement(const AuditRecord& record);
  void add_transaction(const AuditRecord& record);

  Sink on_commit_;
  // By session, in the order of their trace ids.
  std::map<std::string, std::vector<PendingStatement>> pending_;
};

}  // namespace pgtether::cli
