#pragma once

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Reads one statement, from its first token up to its semicolon.
void read_command(Reading& reading);

}  // namespace pgtether::sql
