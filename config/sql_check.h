#pragma once

#include <string>
#include <string_view>

#include "rules/policy.h"
#include "rules/writes/database_scope.h"

namespace pgtether::config {

struct SqlCheck {
  // A paragraph for each statement.
  std::string text;
  bool any_refused = false;
};

// What `policy` would do with each statement of `sql` if it were sent alone, and why.
SqlCheck check_sql(std::string_view sql, const Policy& policy,
                   const DatabaseScope& databases = {.patterns = {"*"}});

}  // namespace pgtether::config
