#include "rules/violation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "rules/writes/effect.h"

namespace pgtether {
namespace {

constexpr std::string_view kNotWhole = "Any rows received are not the whole result.";
constexpr std::string_view kDidNotRun = "The statement did not run.";
constexpr std::string_view kNoChangesKept = "None of the statement's changes were kept.";
constexpr std::string_view kRolledBack = "The transaction was rolled back.";

// 54000 is the one SQLSTATE for limits that drivers and pools neither retry nor treat as a broken
// connection.
constexpr auto kCodes = std::to_array<CodeInfo>({
    {Code::kRowLimit, "row_limit", "54000", "budget", kNotWhole, false},
    {Code::kByteLimit, "byte_limit", "54000", "budget", kNotWhole, false},
    {Code::kRowTooWide, "row_too_wide", "54000", "budget", "The result is not empty.", false},
    {Code::kRowsChangedLimit, "rows_changed_limit", "54000", "budget", kNoChangesKept, false},
    {Code::kRowsDroppedLimit, "rows_dropped_limit", "54000", "budget", kNoChangesKept, false},
    {Code::kCostLimit, "cost_limit", "54000", "budget", kDidNotRun, false},
    {Code::kConcurrencyLimit, "concurrency_limit", "54000", "capacity", kDidNotRun, true},
    {Code::kQuotaExceeded, "quota_exceeded", "54000", "capacity", kNotWhole, true},
    {Code::kMessageTooLarge, "message_too_large", "54000", "validation", kDidNotRun, false},
    {Code::kPaused, "paused", "54000", "policy", kDidNotRun, true},
    {Code::kStatementTimeout, "statement_timeout", "57014", "timeout", kNotWhole, false},
    {Code::kLockTimeout, "lock_timeout", "55P03", "timeout", "Another session holds the lock.",
     true},
    {Code::kIdleInTransactionTimeout, "idle_in_transaction_timeout", "25P03", "timeout",
     kRolledBack, true},
    {Code::kTransactionTimeout, "transaction_timeout", "25P04", "timeout", kRolledBack, false},
    {Code::kReadonlyViolation, "readonly_violation", "25006", "policy", "Nothing was changed.",
     false},
    {Code::kStatementDenied, "statement_denied", "42501", "policy", kDidNotRun, false},
    {Code::kConnectionLimit, "connection_limit", "53300", "capacity",
     "Connections count per principal.", true},
    {Code::kQueryCanceled, "query_canceled", "57014", "canceled", kNotWhole, true},
});

static_assert([] {
  std::size_t index = 0;
  return std::ranges::all_of(
      kCodes, [&](const CodeInfo& row) { return static_cast<std::size_t>(row.code) == index++; });
}());

std::uint64_t in_milliseconds(Duration duration) {
  return static_cast<std::uint64_t>(duration.count());
}

// A disabled plan node costs 1e10 and joins multiply, so estimates can pass any integer.
std::uint64_t whole_cost(double cost) {
  return static_cast<std::uint64_t>(std::min(std::ceil(cost), 0x1p53));
}

}  // namespace

std::span<const CodeInfo> all_codes() { return kCodes; }

const CodeInfo& info(Code code) { return kCodes.at(static_cast<std::size_t>(code)); }

std::string detail_json(const Violation& violation, std::string_view policy,
                        std::string_view trace_id) {
  nlohmann::ordered_json detail = {{"code", info(violation.code).name}};
  if (!violation.budget.empty()) detail["budget"] = violation.budget;
  if (violation.limit) detail["limit"] = *violation.limit;
  if (violation.observed) detail["observed"] = *violation.observed;
  if (violation.retry_after_s) detail["retry_after_s"] = *violation.retry_after_s;
  if (violation.effect)
    detail["tables"] = nlohmann::ordered_json::parse(to_json(*violation.effect));
  detail["policy"] = policy;
  detail["trace_id"] = trace_id;
  // ASCII reads the same in every client encoding.
  return detail.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

Violation row_limit(std::string_view key, Rows limit, Rows observed) {
  return {Code::kRowLimit,
          fmt::format("pgtether: result exceeds {} ({}); add a LIMIT or aggregate in SQL", key,
                      limit.value),
          limit.value, observed.value};
}

Violation byte_limit(Bytes limit, Bytes observed) {
  return {Code::kByteLimit,
          fmt::format("pgtether: result exceeds max_bytes ({}); select fewer rows or columns, or "
                      "aggregate in SQL",
                      to_string(limit)),
          limit.value, observed.value};
}

Violation row_too_wide(Bytes limit, Bytes row) {
  return {Code::kRowTooWide,
          fmt::format("pgtether: matching rows exist, but the first alone ({} bytes) exceeds "
                      "max_bytes ({}); select fewer columns, or shorten wide ones with left()",
                      row.value, to_string(limit)),
          limit.value, row.value};
}

Violation cost_limit(double limit, double estimate) {
  return {Code::kCostLimit,
          fmt::format("pgtether: estimated cost {} exceeds max_cost ({}); read the plan with "
                      "EXPLAIN, then filter on indexed columns or add a LIMIT",
                      whole_cost(estimate), limit),
          whole_cost(limit), whole_cost(estimate)};
}

Violation message_too_large(Bytes limit, Bytes observed) {
  return {Code::kMessageTooLarge,
          fmt::format("pgtether: a message of {} bytes exceeds max_message_size ({}); send "
                      "smaller statements, or use COPY",
                      observed.value, to_string(limit)),
          limit.value, observed.value};
}

Violation statement_timeout(Duration limit) {
  return {Code::kStatementTimeout,
          fmt::format("pgtether: canceling statement due to statement_timeout ({}); narrow the "
                      "query, or read its plan with EXPLAIN",
                      to_string(limit)),
          in_milliseconds(limit)};
}

Violation idle_in_transaction_timeout(Duration limit) {
  return {Code::kIdleInTransactionTimeout,
          fmt::format("pgtether: terminating connection due to idle_in_transaction_timeout ({}); "
                      "reconnect, and end each transaction before pausing",
                      to_string(limit)),
          in_milliseconds(limit)};
}

Violation transaction_timeout(Duration limit) {
  return {Code::kTransactionTimeout,
          fmt::format("pgtether: terminating connection due to transaction_timeout ({}); "
                      "reconnect, and use shorter transactions",
                      to_string(limit)),
          in_milliseconds(limit)};
}

// The server's own words, because to the client this is the server's answer to its cancel.
Violation query_canceled() {
  return {Code::kQueryCanceled, "canceling statement due to user request"};
}

}  // namespace pgtether
