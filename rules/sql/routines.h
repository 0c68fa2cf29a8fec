#pragma once

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Each starts after its keywords: CREATE FUNCTION, ALTER FUNCTION and their like, and DO.
void read_create_routine(Reading& reading);
void read_alter_routine(Reading& reading);
void read_do(Reading& reading);

}  // namespace pgtether::sql
