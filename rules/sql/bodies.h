#pragma once

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Searches the string in view, which is the body of DO or of a function, for the calls and commands
// that it spells out, also in the literal that an EXECUTE starts with. It cannot know what SQL the
// body builds as it runs.
void check_quoted_body(Reading& reading);

}  // namespace pgtether::sql
