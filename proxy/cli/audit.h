#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "proxy/mcp/json.h"

// The reports of `pgtether audit`. Each sees a record once, and keeps a bounded amount.
namespace pgtether::cli {

// A line of the audit file. A field that is absent, or of another type, is empty or 0.
class AuditRecord {
 public:
  explicit AuditRecord(const mcp::Json& json) : json_(json) {}

  [[nodiscard]] const mcp::Json& operator[](std::string_view key) const {
    return mcp::member(json_, key);
  }
  [[nodiscard]] std::string_view text(std::string_view key) const {
    return mcp::text_of((*this)[key]);
  }
  [[nodiscard]] std::uint64_t count(std::string_view key) const {
    return (*this)[key].is_number_unsigned() ? (*this)[key].get<std::uint64_t>() : 0;
  }
  [[nodiscard]] double milliseconds() const {
    const mcp::Json& value = (*this)["duration_ms"];
    return value.is_number() ? value.get<double>() : 0;
  }

 private:
  const mcp::Json& json_;
};

// What statements have cost together.
struct Cost {
  void add(const AuditRecord& statement);

  std::uint64_t statements = 0;
  std::uint64_t failures = 0;
  std::uint64_t rows_read = 0;
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  // add() leaves this to CommittedRows.
  std::uint64_t rows_changed = 0;
  double milliseconds = 0;
};

// Calls its argument for each record in turn.
using AuditReader = std::function<void(const std::function<void(const AuditRecord&)>&)>;

std::string summarise(const AuditReader& read);
// In Markdown. Empty if no record has this id.
std::string tell_operation(const AuditReader& read, const std::string& id);

}  // namespace pgtether::cli
