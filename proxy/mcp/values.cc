#include "proxy/mcp/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <utility>

namespace pgtether::mcp {
namespace {

constexpr std::uint32_t kBool = 16;
constexpr std::uint32_t kInt8 = 20;
constexpr std::uint32_t kInt2 = 21;
constexpr std::uint32_t kInt4 = 23;
constexpr std::uint32_t kOid = 26;
constexpr std::uint32_t kJson = 114;
constexpr std::uint32_t kFloat4 = 700;
constexpr std::uint32_t kFloat8 = 701;
constexpr std::uint32_t kJsonb = 3802;

// These save asking the server.
constexpr auto kTypeNames = std::to_array<std::pair<std::uint32_t, std::string_view>>({
    {kBool, "boolean"},
    {17, "bytea"},
    {18, R"("char")"},
    {19, "name"},
    {kInt8, "bigint"},
    {kInt2, "smallint"},
    {kInt4, "integer"},
    {25, "text"},
    {kOid, "oid"},
    {kJson, "json"},
    {650, "cidr"},
    {kFloat4, "real"},
    {kFloat8, "double precision"},
    {869, "inet"},
    {1003, "name[]"},
    {1007, "integer[]"},
    {1009, "text[]"},
    {1015, "character varying[]"},
    {1016, "bigint[]"},
    {1042, "character"},
    {1043, "character varying"},
    {1082, "date"},
    {1083, "time without time zone"},
    {1114, "timestamp without time zone"},
    {1184, "timestamp with time zone"},
    {1186, "interval"},
    {1700, "numeric"},
    {2205, "regclass"},
    {2278, "void"},
    {2950, "uuid"},
    {2951, "uuid[]"},
    {3614, "tsvector"},
    {kJsonb, "jsonb"},
    {3910, "tstzrange"},
    {3912, "daterange"},
});

// Up to 2^53 - 1, no other integer rounds to the same double.
bool fits_a_double(std::string_view integer) {
  constexpr std::string_view kLargest = "9007199254740991";
  if (integer.starts_with('-')) integer.remove_prefix(1);
  return integer.size() < kLargest.size() ||
         (integer.size() == kLargest.size() && integer <= kLargest);
}

bool is_json_number(std::string_view text, std::uint32_t type) {
  switch (type) {
    case kInt2:
    case kInt4:
    case kOid:
      return true;
    case kInt8:
      return fits_a_double(text);
    case kFloat4:
    case kFloat8:
      // NaN and Infinity end in letters.
      return !text.empty() && absl::ascii_isdigit(static_cast<unsigned char>(text.back()));
    default:
      return false;
  }
}

std::string scalar_text(const Json& value) {
  std::string text(text_of(value));
  if (!value.is_string()) append_json(text, value);
  return text;
}

void append_element(std::string& output, const Json& value) {
  if (value.is_null()) {
    output += "NULL";
  } else if (!value.is_array()) {
    output += '"' + absl::StrReplaceAll(scalar_text(value), {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
  } else {
    append_list(output, "{}", value, [&](const Json& item) { append_element(output, item); });
  }
}

}  // namespace

void append_value(std::string& output, std::uint32_t type,
                  const std::optional<std::string_view>& value) {
  if (!value) {
    output += "null";
  } else if (type == kBool) {
    output += *value == "t" ? "true" : "false";
  } else if (is_json_number(*value, type)) {
    output += *value;
  } else {
    append_quoted(output, *value);
  }
}

void append_row(std::string& output, std::span<const Column> columns, const Row& row) {
  output += '[';
  for (std::size_t index = 0; index < std::min(row.size(), columns.size()); ++index) {
    if (index > 0) output += ',';
    append_value(output, columns[index].type, row[index]);
  }
  output += ']';
}

std::string_view type_name(std::uint32_t type) {
  const auto* found = std::ranges::find(kTypeNames, type, &decltype(kTypeNames)::value_type::first);
  return found == kTypeNames.end() ? std::string_view() : found->second;
}

std::optional<std::string> parameter_text(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(scalar_text(value));
}

std::string array_literal(const Json& list) {
  std::string literal;
  append_element(literal, list);
  return literal;
}

}  // namespace pgtether::mcp
