#pragma once

#include <string>
#include <string_view>

#include "rules/policy.h"

namespace pgtether::config {

// SQL that makes a login role with just the grants that `access` calls for, in the schema public.
std::string least_privilege_sql(std::string_view role, std::string_view database, Access access);

}  // namespace pgtether::config
