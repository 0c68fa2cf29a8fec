#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "rules/sql/statement.h"

namespace pgtether::sql {

// One statement of a script, ready to be sent by itself.
struct ScriptStatement {
  std::string_view text;
  // The length of the script before `text`, in the unit of an error's position.
  std::ptrdiff_t position = 0;
  // Its spans refer to `text`.
  Statement statement_info;
};

// Splits a text of several statements, for a wire Query, for MCP's run_write and for `check --sql`.
class ScriptReader {
 public:
  // `script` must outlive the reader. With `counts_bytes`, as on a SQL_ASCII server, positions
  // count bytes and not characters.
  ScriptReader(std::string_view script, Dialect dialect, bool counts_bytes = false)
      : unread_(script), dialect_(dialect), counts_bytes_(counts_bytes) {}

  std::optional<ScriptStatement> read_next(const Policy& policy);

 private:
  std::string_view unread_;
  Dialect dialect_;
  bool counts_bytes_;
  std::ptrdiff_t position_ = 0;
};

}  // namespace pgtether::sql
