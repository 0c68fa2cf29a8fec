#pragma once

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Starts after the keyword.
void read_explain(Reading& reading);

}  // namespace pgtether::sql
