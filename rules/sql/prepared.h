#pragma once

#include "rules/sql/reading.h"

// Prepared statements and cursors. Each function starts after its keyword.
namespace pgtether::sql {

void read_prepare(Reading& reading);
void read_execute(Reading& reading);
void read_deallocate(Reading& reading);

void read_declare(Reading& reading);
void read_fetch(Reading& reading);
void read_close(Reading& reading);

}  // namespace pgtether::sql
