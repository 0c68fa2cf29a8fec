#pragma once

#include <string_view>
#include <vector>

#include "proxy/mcp/tools.h"

// Approved operations: the configuration's queries, each as a tool of its own.
namespace pgtether::mcp {

// Those that this caller may use.
std::vector<Tool> approved_tools(const Identity& identity);

// Calls of those that read a relation which `sql` reads too.
std::vector<Handle> approved_alternatives(const Identity& identity, const net::Grant& grant,
                                          std::string_view sql);

struct Examination {
  std::string operation;
  std::optional<Error> error;
};

// Has the server plan each one that the connection's policy lists. None of them runs.
Async<std::vector<Examination>> examine_approved(Connection& connection);

}  // namespace pgtether::mcp
