#pragma once

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Each starts after its keyword.
void read_create(Reading& reading);
void read_alter(Reading& reading);
void read_drop(Reading& reading);
void read_truncate(Reading& reading);
void read_analyze(Reading& reading);
void read_grant(Reading& reading);
void read_revoke(Reading& reading);

}  // namespace pgtether::sql
