#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "rules/policy.h"
#include "rules/units.h"

namespace pgtether::simulation {

enum class Verb : std::uint8_t {
  kNothing,
  kSelect,
  kChange,  // does all its work before it returns any row
  kCopyOut,
  kCopyIn,
  kCall,  // by a FunctionCall message
  kSetConstraints,
  kDeclare,
  kFetch,
  kClose,
  kDiscardAll,
  // These control transactions.
  kBegin,
  kSavepoint,
  kRelease,
  // And these also run in one that has failed.
  kCommit,
  kRollback,
  kRollbackTo,
};

// What happens halfway through a statement's rows, or when its write commits.
enum class Quirk : std::uint8_t {
  kNone,
  kNotice,
  kFails,
  kSlow,
  kStubborn,  // slow, and deaf to cancels
  kFailsAtCommit,
  kSlowAtCommit,
};

// The session's own queries, whose rows come from Statistics.
enum class InternalQuery : std::uint8_t {
  kNone,
  kEffect,
  kEffectIfWritten,
  kCounters,
  kFlush,
  kDescribeDrops,
  kCountDrops,
};

// What a statement means to the model of the server, which reads no SQL.
struct Command {
  Verb verb = Verb::kNothing;
  std::string tag;
  // Of its cursor or savepoint.
  std::string name;
  Access needs = Access::kReadOnly;
  bool chains = false;
  bool reads_catalogs = false;

  bool returns_rows = false;
  std::uint64_t rows = 0;
  // Each row is this, or else its own number, padded to `width`.
  std::string value;
  std::size_t width = 0;
  // If it is not 0, the statement writes this number to the database.
  std::uint64_t mark = 0;

  // A kChange inserts its `rows`, where it would otherwise update them.
  bool inserts = false;
  // Rows that a cascade, a trigger or a function updates, which no tag shows.
  std::uint64_t hidden_rows = 0;
  // Rows that its deferred trigger updates, if it has one.
  std::optional<std::uint64_t> deferred_rows;
  // The rows of the table that it drops, if it drops one.
  std::optional<std::uint64_t> dropped_rows;

  InternalQuery query = InternalQuery::kNone;
  bool flushes_counters = false;

  Quirk quirk = Quirk::kNone;
  Duration delay{};

  [[nodiscard]] std::uint64_t get_updated_rows() const {
    return hidden_rows + (verb == Verb::kChange && !inserts ? rows : 0);
  }
  [[nodiscard]] bool controls_transaction() const { return verb >= Verb::kBegin; }
  [[nodiscard]] bool runs_after_failure() const {
    return verb >= Verb::kCommit || verb == Verb::kNothing;
  }
};

// Each statement that the server understands, by its text or by one of kSqlPrefixes. Any other is a
// syntax error.
using Vocabulary = std::map<std::string, Command, std::less<>>;

inline constexpr auto kSqlPrefixes = std::to_array<std::string_view>(
    {"EXPLAIN", "SELECT oid, drop.attnum", "SELECT (SELECT", "LOCK"});

// Where a Vocabulary keeps the function that a FunctionCall names.
inline constexpr std::string_view kFunction = "loread";

inline constexpr std::string_view kUnrelatedWarning = "01000";

// The server's ereport(ERROR).
struct Failure {
  std::string sqlstate;
  std::string routine;
};

}  // namespace pgtether::simulation
