#pragma once

#include <set>
#include <string>
#include <string_view>

namespace pgtether::sql {

// The names in a query's FROM clauses, without their schemas. It is a guess that serves for hints,
// and must decide nothing.
std::set<std::string> relations_in(std::string_view text);

}  // namespace pgtether::sql
