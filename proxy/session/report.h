#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rules/meter.h"
#include "rules/sql/dialect.h"
#include "rules/violation.h"
#include "rules/writes/effect.h"

// What a session tells about its statements. The views last only as long as the call.
namespace pgtether::session {

enum class Detail : std::uint8_t { kNothing, kStatements, kWithArguments };

// What the client was told.
enum class Outcome : std::uint8_t {
  kOk,
  kError,     // the server's own
  kTripped,   // a budget, the access level or a pause
  kCanceled,  // by the client or an operator
  kAborted,   // nothing: it was sent behind one that failed, or its session ended
};

inline constexpr auto kOutcomeNames =
    std::to_array<std::string_view>({"ok", "error", "tripped", "canceled", "aborted"});

constexpr std::string_view to_string(Outcome outcome) {
  return kOutcomeNames.at(static_cast<std::size_t>(outcome));
}

struct StatementText {
  std::string_view sql;
  sql::Dialect dialect;
  // As in a Bind message.
  std::string_view arguments;
};

struct StatementReport {
  // With the session's seed, it makes the trace id.
  std::uint32_t number = 0;
  // Otherwise it stands for a violation that no statement's report holds.
  bool is_statement = true;
  Outcome outcome = Outcome::kOk;
  Instant::duration duration{};
  Tally delivered;
  // What came from the server after a trip.
  Tally dropped;
  // Absent unless it is a write. It is there also if the statement was then rolled back.
  std::optional<WriteEffect> effect;
  // Whether `effect` was committed, if its transaction was over when the statement was reported.
  std::optional<bool> committed;
  // Otherwise a later TransactionReport tells.
  bool in_transaction = false;
  std::string sqlstate;
  // It can quote data.
  std::string error;
  std::optional<Violation> violation;
};

// kUnknown is for a session that ends while its commit is in flight.
enum class TransactionOutcome : std::uint8_t { kCommitted, kRolledBack, kUnknown };

constexpr std::string_view to_string(TransactionOutcome outcome) {
  constexpr auto kNames = std::to_array<std::string_view>({"committed", "rolled_back", "unknown"});
  return kNames.at(static_cast<std::size_t>(outcome));
}

// The end of a transaction that has written, or a ROLLBACK TO that undoes writes.
struct TransactionReport {
  TransactionOutcome outcome = TransactionOutcome::kCommitted;
  WriteEffect effect;
  // For a ROLLBACK TO, the number of the SAVEPOINT statement. Otherwise 0.
  std::uint32_t savepoint_statement = 0;
  // It settles statements that were reported with `in_transaction`.
  bool has_pending_statements = false;
};

// A statement that has not ended.
struct Progress {
  std::uint32_t number = 0;
  StatementText text;
  Instant began;
  // With the earlier fetches of its cursor.
  Tally used;
  bool reads_only_catalogs = false;
  bool queued = false;
};

}  // namespace pgtether::session
