#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/mcp/statement.h"
#include "proxy/mcp/writes/receipts.h"
#include "proxy/mcp/writes/record.h"

namespace pgtether::mcp::writes {

// One attempt's dealings with an idempotency key.
//
// The key is held by a transaction and not by a process, so there is no lease to renew: when the
// holder dies the server aborts, and says so. Each change of the record names the one that it
// replaces, so an attempt that has lost the key cannot reach Stage::kCommitting, and so cannot
// commit.
class Claim {
 public:
  Claim(Receipts& receipts, const net::Grant& grant, std::string_view key, const Statement& input,
        std::string operation_id);

  // Waits for any attempt that is in progress. Without an error, either
  // record() is that of a write that has committed, or the key is held by a new transaction there.
  Async<std::optional<Error>> acquire(Connection& connection);

  // COMMIT may be sent only after this has succeeded.
  Async<std::optional<Error>> announce_commit(Json receipt);
  // These two only save a later call from asking the server, so their failure is of no account.
  Task confirm_commit();
  // The transaction must be known not to commit.
  Task give_up();

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] bool committed() const { return record_.stage == Record::Stage::kCommitted; }
  // Where the connection led.
  [[nodiscard]] const History& history() const { return history_; }

 private:
  Async<std::optional<Error>> look_up(Connection& connection, Fate& fate);
  [[nodiscard]] std::optional<Error> objection(Fate fate) const;
  Async<std::optional<Error>> try_to_take(Connection& connection, bool& taken);
  Async<absl::StatusOr<bool>> store(std::string next);

  Receipts& receipts_;
  const std::string name_;
  const std::string input_;
  const std::string operation_id_;
  History history_;
  // What the store held when it was last read or written, as text and as a record.
  std::string stored_;
  Record record_;
};

// For a write that nothing can be said about any more.
Error outcome_unknown(const Record& record, const History& now);

}  // namespace pgtether::mcp::writes
