#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/observe/fields.h"
#include "proxy/session/report.h"

namespace pgtether::observe {

// Raised when a field changes its meaning or goes away.
inline constexpr std::uint64_t kAuditVersion = 1;

// A statement as the relay hands it over: copied, but not yet redacted or formatted.
struct StatementRecord {
  StatementRecord(const session::StatementText& text, session::StatementReport ending,
                  std::uint64_t seed);

  std::string sql;
  sql::Dialect dialect;
  std::string arguments;
  bool sql_truncated;
  session::StatementReport report;
  std::uint64_t trace_seed;
};

// One line of the audit file, before it is written.
struct Record {
  // Roughly the memory that it holds.
  [[nodiscard]] std::size_t weight() const;

  // A string literal.
  std::string_view event;
  // Who did it. The records of a session share one.
  std::shared_ptr<const Fields> actor;
  Fields fields;
  std::optional<StatementRecord> statement;
  WallClock::time_point time = WallClock::now();
};

void append_line(std::string& output, const Record& record, bool with_literals);

void add_effect(Fields& fields, const WriteEffect& effect);

// The message without the "pgtether: " that tells a client where it comes from.
std::string_view bare_message(const Violation& violation);

}  // namespace pgtether::observe
