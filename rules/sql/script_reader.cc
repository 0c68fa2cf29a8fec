#include "rules/sql/script_reader.h"

#include <utility>

namespace pgtether::sql {

std::optional<ScriptStatement> ScriptReader::read_next(const Policy& policy) {
  std::optional<Statement> statement_info = StatementReader(unread_, dialect_, policy).next();
  if (!statement_info) return std::nullopt;

  const std::string_view text = statement_info->span.in(unread_);
  unread_.remove_prefix(text.size());
  const std::size_t length =
      counts_bytes_ ? text.size() : count_characters(text, dialect_.encoding);
  const std::ptrdiff_t position =
      std::exchange(position_, position_ + static_cast<std::ptrdiff_t>(length));
  return ScriptStatement{text, position, *std::move(statement_info)};
}

}  // namespace pgtether::sql
