#include "proxy/mcp/error.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <utility>

#include "proxy/session/intervention.h"
#include "rules/sql/dialect.h"
#include "rules/writes/effect.h"

namespace pgtether::mcp {
namespace {

using protocol::Diagnostic;

struct FaultInfo {
  Fault fault;
  std::string_view name;
  std::string_view category;
  std::string_view hint;
  bool retryable = false;
};

constexpr auto kFaults = std::to_array<FaultInfo>({
    {Fault::kInvalidArgument, "invalid_argument", "validation", "Correct the call."},
    {Fault::kUnknownProfile, "unknown_profile", "validation", "Use a profile that is listed."},
    {Fault::kSingleStatementRequired, "single_statement_required", "validation",
     "Nothing ran. Send each statement in a call of its own."},
    {Fault::kIncompleteResult, "incomplete_result", "budget",
     "Aggregate or filter in SQL until the result fits, or ask for a larger page."},
    {Fault::kContinuationInvalid, "continuation_invalid", "continuation",
     "Pass a continuation exactly as it was given, or run the query again."},
    {Fault::kContinuationExpired, "continuation_expired", "continuation",
     "Run the query again. Its rows may differ from the pages already read."},
    {Fault::kDestinationExists, "destination_exists", "validation",
     "An export never replaces a file. Choose another path."},
    {Fault::kValueNotRepresentable, "value_not_representable", "sql_execution",
     "No file was made. Cast the column to text, or map the value with nullif()."},
    {Fault::kExportFailed, "export_failed", "export", "No file was made. Tell the user."},
    {Fault::kSandboxLimit, "sandbox_limit", "budget",
     "Work in one of them, or drop one with delete_database."},
    {Fault::kSandboxTooLarge, "sandbox_too_large", "budget",
     "Clone it without data, or name the large tables in exclude_tables."},
    {Fault::kVersionMismatch, "version_mismatch", "sandbox",
     "Leave postgres_version out, or ask the user for a server and programs of that version."},
    {Fault::kInvalidExtensions, "invalid_extensions", "sandbox",
     "list_extensions shows what there is. Name what the copy can lack in exclude_extensions."},
    {Fault::kRestoreIncompatible, "restore_incompatible", "sandbox",
     "Nothing was kept. Leave out what it fails on with exclude_tables, or tell the user."},
    {Fault::kCommandTimeout, "command_timeout", "timeout",
     "Copy less, or ask the user to raise command_timeout."},
    {Fault::kCommandFailed, "command_failed", "sandbox", "Nothing was kept. Tell the user."},
    {Fault::kOrderNotUnique, "order_not_unique", "configuration",
     "Ask the user to add a unique column to the operation's order_by."},
    {Fault::kSyntaxError, "syntax_error", "sql_syntax", "Correct the SQL at `position`."},
    {Fault::kUndefinedTable, "undefined_table", "sql_analysis",
     "describe_schema lists the relations."},
    {Fault::kUndefinedColumn, "undefined_column", "sql_analysis",
     "describe_schema lists a relation's columns."},
    {Fault::kInvalidSql, "invalid_sql", "sql_analysis", "Correct the SQL."},
    {Fault::kConstraintViolation, "constraint_violation", "sql_execution",
     "Nothing was changed. describe_schema shows a relation's constraints."},
    {Fault::kDataError, "data_error", "sql_execution",
     "Correct the value, or filter out the rows that it fails on."},
    {Fault::kTransactionConflict, "transaction_conflict", "sql_execution",
     "Nothing was changed. Try again.", true},
    {Fault::kIdempotencyConflict, "idempotency_conflict", "write",
     "Nothing ran. A different write needs a new key."},
    {Fault::kWriteInProgress, "write_in_progress", "write",
     "Nothing ran. Repeat the call with the same key to learn how the other ends.", true},
    {Fault::kOutcomeUnknown, "outcome_unknown", "write",
     "Read the data to see whether the change is there. Only if it is not, use a new key."},
    {Fault::kStateUnavailable, "state_unavailable", "write",
     "This call changed nothing. Repeat it with the same key, and tell the user if it lasts.",
     true},
    {Fault::kPermissionDenied, "permission_denied", "postgres",
     "The database role lacks a grant; ask the user."},
    {Fault::kPostgresAuthFailed, "postgres_auth_failed", "postgres",
     "Call doctor, and ask the user to correct the credentials."},
    {Fault::kPostgresConnectionFailed, "postgres_connection_failed", "postgres",
     "Call doctor, and tell the user if it lasts.", true},
    {Fault::kPostgresError, "postgres_error", "postgres", "See the message and the SQLSTATE."},
});

const FaultInfo& info(Fault fault) { return *std::ranges::find(kFaults, fault, &FaultInfo::fault); }

// By SQLSTATE or its class. The first that fits counts.
constexpr auto kFaultsBySqlstate = std::to_array<std::pair<std::string_view, Fault>>({
    {"42601", Fault::kSyntaxError},
    {"42P01", Fault::kUndefinedTable},
    {"42703", Fault::kUndefinedColumn},
    {"42501", Fault::kPermissionDenied},
    {"42", Fault::kInvalidSql},
    {"3F", Fault::kInvalidSql},
    {"23", Fault::kConstraintViolation},
    {"22", Fault::kDataError},
    {"21", Fault::kDataError},
    {"40", Fault::kTransactionConflict},
    {"28", Fault::kPostgresAuthFailed},
    {"08", Fault::kPostgresConnectionFailed},
    {"3D", Fault::kPostgresConnectionFailed},
    {"57P", Fault::kPostgresConnectionFailed},
    {"53300", Fault::kPostgresConnectionFailed},
    {"", Fault::kPostgresError},
});

Error stopped_by_operator() {
  Error error = Error::of(Code::kQueryCanceled, "");
  error.hint = "Ask the user before trying again.";
  error.retryable = false;
  return error;
}

Error by_sqlstate(const Diagnostic& diagnostic) {
  const std::string_view sqlstate = diagnostic.sqlstate();
  const bool is_own = diagnostic.message().starts_with("pgtether: ");
  if (diagnostic.message() == session::session_killed().message() ||
      diagnostic.message() == session::statement_killed().message) {
    return stopped_by_operator();
  }
  for (const Code code : {Code::kQueryCanceled, Code::kLockTimeout, Code::kReadonlyViolation}) {
    if (sqlstate == info(code).sqlstate) return Error::of(code, "");
  }
  if (is_own && sqlstate == info(Code::kConnectionLimit).sqlstate) {
    return Error::of(Code::kConnectionLimit, "");
  }
  // The server's word for a wrong number of parameters.
  if (sqlstate == "08P01" && !diagnostic.is_fatal()) return Error::of(Fault::kInvalidArgument, "");
  const auto fits = [&](const auto& entry) { return sqlstate.starts_with(entry.first); };
  return Error::of(std::ranges::find_if(kFaultsBySqlstate, fits)->second, "");
}

}  // namespace

std::string brief(std::string_view text) {
  const std::string_view start = sql::clip(text, kilobytes(2).value, sql::Encoding::kUtf8);
  return std::string(start) + (start.size() < text.size() ? "... (shortened by pgtether)" : "");
}

Error Error::of(Fault fault, std::string message) {
  const FaultInfo& row = info(fault);
  return {row.name, row.category, std::move(message), std::string(row.hint), row.retryable};
}

Error Error::of(Code code, std::string message) {
  const CodeInfo& row = info(code);
  return {row.name,           row.category,
          std::move(message), std::string(row.hint),
          row.retryable,      {{"sqlstate", row.sqlstate}}};
}

Error Error::of(const Violation& violation) {
  Error error = of(violation.code, violation.message);
  if (!violation.budget.empty()) error.details["budget"] = violation.budget;
  if (violation.limit) error.details["limit"] = *violation.limit;
  if (violation.observed) error.details["observed"] = *violation.observed;
  if (violation.retry_after_s) error.details["retry_after_s"] = *violation.retry_after_s;
  if (violation.effect) error.details["tables"] = make_tables_json(*violation.effect);
  return error;
}

Error Error::from_adapter_trip(Violation violation) {
  Error error = of(violation);
  error.unrecorded_trip = std::make_shared<std::optional<Violation>>(std::move(violation));
  return error;
}

Json make_tables_json(const WriteEffect& effect) {
  return parse_json(to_json(effect)).value_or(Json());
}

Error Error::of(const Diagnostic& diagnostic, const std::optional<Violation>& violation) {
  const bool explained = violation && info(violation->code).sqlstate == diagnostic.sqlstate();
  Error error = explained ? of(*violation) : by_sqlstate(diagnostic);
  if (explained && diagnostic.message() == violation->message) return error;

  // The server raised it. For an injected timeout, the proxy's own words hold the next step.
  if (explained && violation->limit) error.hint = violation->message;
  error.message = brief(diagnostic.message());
  if (const auto hint = diagnostic.get(Diagnostic::kHint); !hint.empty()) error.hint = brief(hint);
  error.details["sqlstate"] = diagnostic.sqlstate();
  if (const auto detail = diagnostic.get(Diagnostic::kDetail); !detail.empty()) {
    error.details["detail"] = brief(detail);
  }
  if (int position = 0;
      absl::SimpleAtoi(std::string(diagnostic.get(Diagnostic::kPosition)), &position)) {
    error.details["position"] = position;
  }
  if (error.is(Fault::kPostgresAuthFailed) || error.is(Fault::kPostgresConnectionFailed)) {
    error.handles.push_back({"doctor"});
  }
  return error;
}

bool Error::is(Fault fault) const { return code == info(fault).name; }

Json Error::to_json() const {
  Json json = {{"code", code},
               {"category", category},
               {"message", message},
               {"hint", hint},
               {"retryable", retryable}};
  json.update(details);
  return json;
}

}  // namespace pgtether::mcp
