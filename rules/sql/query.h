#pragma once

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Whether SELECT, VALUES, TABLE, WITH, a parenthesis, INSERT, UPDATE, DELETE or MERGE is in view.
bool at_query(const TokenStream& tokens);

// Reads such a statement, to its end or to a closing parenthesis that it did not open.
void read_query(Reading& reading);

}  // namespace pgtether::sql
