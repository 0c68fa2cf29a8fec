#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/units.h"

namespace pgtether {

// Each level allows all that the levels before it allow.
enum class Access : std::uint8_t { kReadOnly, kReadWrite, kSchema, kUnrestricted };

constexpr std::string_view to_string(Access access) {
  switch (access) {
    case Access::kReadOnly:
      return "read-only";
    case Access::kReadWrite:
      return "read-write";
    case Access::kSchema:
      return "schema";
    case Access::kUnrestricted:
      return "unrestricted";
  }
  return {};
}

enum class Mode : std::uint8_t { kEnforce, kObserve };

// How much of its evidence an MCP read that is whole in one reply shows.
enum class Evidence : std::uint8_t { kBrief, kFull };

// Greater values of max_page_bytes and fetch_timeout are lowered to these, with a warning.
inline constexpr Bytes kLargestPage = megabytes(4);
inline constexpr Duration kLongestFetch = std::chrono::seconds(600);

// What a principal, or all principals of a tenant, may use in each window of length `per`.
struct Quota {
  enum class Scope : std::uint8_t { kPrincipal, kTenant };

  Duration per{};
  Scope scope = Scope::kPrincipal;
  Limit<std::uint64_t> statements;
  Limit<Rows> rows;
  Limit<Bytes> bytes;
  Limit<Duration> time;
};

struct Policy {
  std::string name = "default";
  // A digest of all its keys, and of what a principal pins.
  std::string version;
  Mode mode = Mode::kEnforce;

  Access access = Access::kReadOnly;
  // Function names without a schema, in lower case. A trailing * matches any ending.
  std::vector<std::string> deny_functions;
  std::vector<std::string> allow_functions;

  Limit<Rows> max_rows = Rows{10'000};
  Limit<Rows> max_catalog_rows = Rows{200'000};
  Limit<Bytes> max_bytes = megabytes(16);
  Limit<Rows> max_rows_changed = Rows{1'000};
  // Where these two are absent, get_write_limits() derives them from max_rows_changed.
  std::optional<Limit<Rows>> max_rows_inserted;
  std::optional<Limit<Rows>> max_rows_changed_per_hour;
  Limit<Rows> max_rows_dropped = Rows{0};
  // Patterns of database names.
  std::vector<std::string> disposable_databases;
  Limit<double> max_cost;

  Limit<Duration> statement_timeout = std::chrono::seconds(30);
  Limit<Duration> lock_timeout = std::chrono::seconds(5);
  Limit<Duration> idle_in_transaction_timeout = std::chrono::seconds(60);
  Limit<Duration> transaction_timeout = std::chrono::minutes(5);

  Limit<std::uint64_t> max_connections = 50;
  Limit<std::uint64_t> max_concurrent = 8;
  Limit<Duration> queue_timeout = std::chrono::seconds(10);
  std::vector<Quota> quotas;

  // For MCP only.
  std::uint64_t page_rows = 100;
  Bytes page_bytes = kilobytes(16);
  std::uint64_t max_page_rows = 1'000;
  Bytes max_page_bytes = kilobytes(256);
  Limit<std::uint64_t> max_pages = 100;
  Bytes max_spool = megabytes(64);
  Duration continuation_ttl = std::chrono::minutes(10);
  Duration fetch_timeout = std::chrono::seconds(30);
  // Absent, it is statement_timeout.
  std::optional<Duration> async_timeout;
  Evidence evidence = Evidence::kBrief;

  // Patterns for the approved operations that it may use.
  std::vector<std::string> operations = {"*"};
  // Whether it may send SQL of its own, over MCP or the wire.
  bool free_sql = true;
  // The names of the links that it may export to.
  std::vector<std::string> exports;
  Limit<Rows> export_max_rows = Rows{10'000'000};
  Limit<Bytes> export_max_bytes = megabytes(4096);
  Limit<Duration> export_timeout = std::chrono::minutes(10);
  std::uint64_t max_sandboxes = 3;

  // Settings that SQL may not change, in lower case. These come from the principal, not from a
  // policy key: its `settings`, and "role" and "session_authorization" where it has a `role`.
  std::vector<std::string> pinned_settings;

  // Not a key: it is set for MCP's run_write. The write budgets then apply to the transaction as a
  // whole, and effects are measured even where no budget is set, because the reply reports them.
  bool is_write_call = false;

  [[nodiscard]] bool enforced() const { return mode == Mode::kEnforce; }
};

}  // namespace pgtether
