#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "rules/units.h"

namespace pgtether::mcp {

// Keys keep their order, because clients cut long replies and state must come first.
using Json = nlohmann::ordered_json;

inline constexpr Bytes kMaxRequestSize = megabytes(32);
inline constexpr std::size_t kMaxNesting = 64;
inline constexpr std::size_t kMaxValues = 1'000'000;

// A number with more digits than a double holds keeps its text, as a binary value.
absl::StatusOr<Json> parse_json(std::string_view text);

// A braced list makes an array of each member first, and growing an object copies all that it
// holds. So where every call builds one, it does so with these. `key` must be new.
Json object_with_room(std::size_t members);
void add_member(Json& object, std::string_view key, Json value);

// The member, or null if `object` is no object or lacks it.
const Json& member(const Json& object, std::string_view key);
// Empty if it is no string.
std::string_view text_of(const Json& value);

// Long numbers come out as they were written, and bytes that are not UTF-8 as U+FFFD.
std::string dump(const Json& value);
void append_json(std::string& output, const Json& value);
void append_quoted(std::string& output, std::string_view text);

// The items, with commas between them and the two `brackets` around them.
void append_list(std::string& output, std::string_view brackets, const auto& items,
                 const auto& append_item) {
  output += brackets.front();
  for (const auto& item : items) {
    if (&item != &items.front()) output += ',';
    append_item(item);
  }
  output += brackets.back();
}

}  // namespace pgtether::mcp
