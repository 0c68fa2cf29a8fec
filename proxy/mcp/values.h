#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "protocol/backend.h"
#include "proxy/mcp/json.h"

// Between PostgreSQL's text and JSON, losing nothing either way.
namespace pgtether::mcp {

using protocol::backend::Column;
using protocol::backend::Row;

// Appends the row as an array. Booleans, and integers and finite floats that a double holds, become
// JSON values. All else stays the server's text.
void append_row(std::string& output, std::span<const Column> columns, const Row& row);
// The same for one value.
void append_value(std::string& output, std::uint32_t type,
                  const std::optional<std::string_view>& value);

// The name of a common built-in type, or empty.
std::string_view type_name(std::uint32_t type);

// A string is itself, null is absent, and all else is its JSON.
std::optional<std::string> parameter_text(const Json& value);
std::string array_literal(const Json& list);

}  // namespace pgtether::mcp
