#pragma once

#include <vector>

#include "proxy/mcp/tools.h"

namespace pgtether::mcp::sandboxes {

// Adds clone_database, delete_database and list_extensions, if this caller has them.
void add_tools(const Identity& identity, std::vector<Tool>& tools);

// Runs the tool, once the sandbox that the call may name has been looked up.
Async<Envelope> run_with_sandboxes(const Tool& tool, Call& call);

}  // namespace pgtether::mcp::sandboxes
