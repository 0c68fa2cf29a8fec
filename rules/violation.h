#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "rules/units.h"

namespace pgtether {

struct WriteEffect;

enum class Code : std::uint8_t {
  kRowLimit,
  kByteLimit,
  kRowTooWide,
  kRowsChangedLimit,
  kRowsDroppedLimit,
  kCostLimit,
  kConcurrencyLimit,
  kQuotaExceeded,
  kMessageTooLarge,
  kPaused,
  kStatementTimeout,
  kLockTimeout,
  kIdleInTransactionTimeout,
  kTransactionTimeout,
  kReadonlyViolation,
  kStatementDenied,
  kConnectionLimit,
  kQueryCanceled,
};

struct CodeInfo {
  Code code;
  std::string_view name;
  std::string_view sqlstate;
  std::string_view category;
  std::string_view hint;
  bool retryable;
};

std::span<const CodeInfo> all_codes();
const CodeInfo& info(Code code);

// A budget that tripped or a statement that was refused.
struct Violation {
  Code code{};
  // The cause and the next step together, because many drivers show nothing else.
  std::string message;
  std::optional<std::uint64_t> limit;
  std::optional<std::uint64_t> observed;
  std::optional<std::uint64_t> retry_after_s;
  // For a write budget: its key, which is a string literal, and the effect that exceeded it.
  std::string_view budget;
  std::shared_ptr<const WriteEffect> effect;
};

// The JSON object that goes in an error's DETAIL field.
std::string detail_json(const Violation& violation, std::string_view policy,
                        std::string_view trace_id);

// `key` is max_rows or max_catalog_rows.
Violation row_limit(std::string_view key, Rows limit, Rows observed);
Violation byte_limit(Bytes limit, Bytes observed);
Violation row_too_wide(Bytes limit, Bytes row);
Violation cost_limit(double limit, double estimate);
Violation message_too_large(Bytes limit, Bytes observed);
Violation statement_timeout(Duration limit);
Violation idle_in_transaction_timeout(Duration limit);
Violation transaction_timeout(Duration limit);
Violation query_canceled();

}  // namespace pgtether
