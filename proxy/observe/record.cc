#include "proxy/observe/record.h"

#include <absl/strings/escaping.h>

#include <utility>
#include <vector>

#include "protocol/wire.h"
#include "proxy/observe/redaction.h"
#include "proxy/session/session_state.h"

namespace pgtether::observe {
namespace {

constexpr std::size_t kMostText = kilobytes(64).value;
constexpr std::size_t kMostErrorText = kilobytes(2).value;

// As a JSON array. A value in binary format is spelt as a bytea is.
std::string parameters_in(std::string_view arguments) {
  constexpr std::uint32_t kNull = UINT32_MAX;
  const auto number = [&](std::size_t size) {
    std::uint32_t value = 0;
    for (const char byte : protocol::take(arguments, size)) {
      value = value << 8U | static_cast<unsigned char>(byte);
    }
    return value;
  };
  std::vector<std::uint32_t> formats(number(2));
  for (std::uint32_t& format : formats) format = number(2);

  std::string list;
  const std::uint32_t count = number(2);
  for (std::size_t index = 0; index < count && !arguments.empty(); ++index) {
    if (index > 0) list += ',';
    const std::uint32_t size = number(4);
    if (size == kNull) {
      list += "null";
      continue;
    }
    const std::string value(protocol::take(arguments, size));
    const bool binary = !formats.empty() && formats[index < formats.size() ? index : 0] != 0;
    list += observe::quoted(binary ? "\\x" + absl::BytesToHexString(value) : value);
  }
  return '[' + list + ']';
}

void add_statement(Fields& fields, const StatementRecord& statement, bool with_literals) {
  const session::StatementReport& report = statement.report;
  const Redacted redacted = redact(statement.sql, statement.dialect);
  const bool shows_data =
      with_literals && !may_hold_password(statement.sql) && !may_hold_password(statement.arguments);

  fields.text("sql", shows_data ? statement.sql : redacted.sql);
  if (statement.sql_truncated) fields.json("sql_truncated", "true");
  if (shows_data && !statement.arguments.empty()) {
    const std::string parameters = parameters_in(statement.arguments);
    if (parameters != "[]") fields.json("parameters", parameters);
  }
  fields.text("digest", redacted.digest)
      .number("rows_read", (report.delivered.rows + report.dropped.rows).value)
      .number("bytes_read", (report.delivered.bytes + report.dropped.bytes).value)
      .number("rows", report.delivered.rows.value)
      .number("bytes", report.delivered.bytes.value);
  // A statement that was refused before it ran has only the effect that it would have had.
  if (report.effect) {
    add_effect(fields, *report.effect);
  } else if (report.violation && report.violation->effect) {
    fields.json("tables", to_json(*report.violation->effect));
  }
  if (report.committed) fields.json("committed", *report.committed ? "true" : "false");
  if (report.in_transaction) fields.json("in_transaction", "true");
  fields.milliseconds("duration_ms", report.duration)
      .text("outcome", to_string(report.outcome))
      .text("sqlstate", report.sqlstate);
  if (shows_data && report.outcome != session::Outcome::kTripped &&
      !may_hold_password(report.error)) {
    fields.text("error", std::string_view(report.error).substr(0, kMostErrorText));
  }
}

void add_violation(Fields& fields, const Violation& violation) {
  fields.text("code", info(violation.code).name);
  fields.text("budget", violation.budget);
  if (violation.limit) fields.number("limit", *violation.limit);
  if (violation.observed) fields.number("observed", *violation.observed);
  fields.text("message", bare_message(violation));
}

}  // namespace

StatementRecord::StatementRecord(const session::StatementText& text,
                                 session::StatementReport ending, std::uint64_t seed)
    : sql(text.sql.substr(0, kMostText)),
      dialect(text.dialect),
      arguments(text.arguments.substr(0, kMostText)),
      sql_truncated(text.sql.size() > kMostText),
      report(std::move(ending)),
      trace_seed(seed) {}

std::size_t Record::weight() const {
  const std::size_t own = sizeof(Record) + fields.members().size();
  if (!statement) return own;
  constexpr std::size_t kBytesPerTable = 160;
  const std::optional<WriteEffect>& effect = statement->report.effect;
  return own + (effect ? effect->tables.size() * kBytesPerTable : 0) + statement->sql.size() +
         statement->arguments.size() + statement->report.error.size();
}

void append_line(std::string& output, const Record& record, bool with_literals) {
  static thread_local Fields fields;
  fields.clear();
  fields.number("v", kAuditVersion)
      .text("time", timestamp(record.time))
      .text("event", record.event);
  const std::optional<StatementRecord>& statement = record.statement;
  if (statement) {
    fields.text("trace_id", session::trace_id(statement->trace_seed, statement->report.number));
  }
  if (record.actor) fields.append(*record.actor);
  fields.append(record.fields);
  if (statement) {
    if (statement->report.is_statement) add_statement(fields, *statement, with_literals);
    if (statement->report.violation) add_violation(fields, *statement->report.violation);
  }
  output.append("{").append(fields.members(), 1).append("}\n");
}

void add_effect(Fields& fields, const WriteEffect& effect) {
  const TableEffect total = effect.get_total();
  fields.number("rows_changed", total.get_rows_changed().value);
  if (total.dropped.value > 0) fields.number("rows_dropped", total.dropped.value);
  if (!effect.tables.empty()) fields.json("tables", to_json(effect));
}

std::string_view bare_message(const Violation& violation) {
  constexpr std::string_view kPrefix = "pgtether: ";
  const std::string_view message = violation.message;
  return message.substr(message.starts_with(kPrefix) ? kPrefix.size() : 0);
}

}  // namespace pgtether::observe
