#pragma once

#include <string>
#include <string_view>

#include "rules/sql/dialect.h"

namespace pgtether::observe {

struct Redacted {
  // With ? for each literal, and with no comments.
  std::string sql;
  // The same for statements that differ only in values, the length of a list of them, spacing or
  // letter case.
  std::string digest;
};

Redacted redact(std::string_view sql, sql::Dialect dialect);

// Whether the text speaks of a password or holds a URL. Nothing that goes with such a statement is
// shown, even where literals are asked for.
bool may_hold_password(std::string_view text);

}  // namespace pgtether::observe
