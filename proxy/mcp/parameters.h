#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/mcp/connections.h"

namespace pgtether::mcp {

using Arguments = std::vector<std::optional<std::string>>;

// A list is spelt as JSON.
Arguments plain_arguments(const Json& parameters);

// Spells each list as its parameter's type needs: as an array, or as JSON. For any other type a
// list is an error, since `name IN ($1)` would compare each name with the whole list's text. To
// learn about a type it may ask the server, which destroys the unnamed statement.
Async<std::optional<Error>> spell_lists(Connection& connection, const Json& parameters,
                                        const std::vector<std::uint32_t>& types,
                                        Arguments& arguments);

}  // namespace pgtether::mcp
