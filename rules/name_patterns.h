#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pgtether {

// In a pattern, * matches any run of bytes and ? any one byte. Only the first 63 bytes of `name`
// are compared, because the server truncates a user or database name to that length.
bool matches_any_pattern(const std::vector<std::string>& patterns, std::string_view name);

}  // namespace pgtether
