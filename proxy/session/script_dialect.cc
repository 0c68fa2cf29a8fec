#include "proxy/session/script_dialect.h"

#include <algorithm>

#include "rules/sql/ascii.h"

namespace pgtether::session {

std::optional<Violation> ScriptDialect::check_statement(std::string_view text) const {
  const bool reads_differently =
      (parameters_.dialect() != dialect_ && sql::depends_on_dialect(text)) ||
      (parameters_.get("client_encoding") != encoding_ &&
       !std::ranges::all_of(text, [](char byte) { return sql::is_ascii(byte); }));
  if (!reads_differently) return std::nullopt;
  return Violation{
      Code::kStatementDenied,
      "pgtether: an earlier statement of this query changed client_encoding or "
      "standard_conforming_strings, and so how this one reads; send that SET by itself"};
}

}  // namespace pgtether::session
