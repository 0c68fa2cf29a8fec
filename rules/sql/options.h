#pragma once

#include <string_view>

#include "rules/sql/token_stream.h"

namespace pgtether::sql {

// Consumes the options of EXPLAIN or COPY, in parentheses, and returns whether `wanted` is on.
bool take_option_list(TokenStream& tokens, std::string_view wanted);

}  // namespace pgtether::sql
