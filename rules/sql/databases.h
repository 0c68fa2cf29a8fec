#pragma once

#include "rules/sql/reading.h"

// The commands that name a database other than the session's own.
namespace pgtether::sql {

// Each starts after the keyword DATABASE.
void read_create_database(Reading& reading);
void read_alter_database(Reading& reading);
void read_drop_database(Reading& reading);

// Starts after the ON of a GRANT or REVOKE, and consumes nothing unless DATABASE follows.
void read_granted_databases(Reading& reading);

}  // namespace pgtether::sql
