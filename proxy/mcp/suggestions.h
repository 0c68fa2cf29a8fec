#pragma once

#include <string>
#include <string_view>

#include "proxy/mcp/connections.h"

// The real names nearest to one that does not exist. Only what the role may read is named.
namespace pgtether::mcp {

// For undefined_table and undefined_column: finds the name in `sql` by the error's position.
Task suggest_names(Connections& connections, const net::Grant& grant, std::string_view sql,
                   Error& error);

Task suggest_relations(Connections& connections, const net::Grant& grant, std::string wanted,
                       Error& error);

}  // namespace pgtether::mcp
