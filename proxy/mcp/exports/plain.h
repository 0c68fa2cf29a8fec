#pragma once

#include <bit>
#include <string>
#include <string_view>

// From PostgreSQL's text to Parquet's plain encoding. Each function appends one value, or returns
// false if the type cannot hold exactly that value. None allocates.
namespace pgtether::mcp::exports::plain {

template <typename Number>
void append_little_endian(std::string& output, Number number) {
  static_assert(std::endian::native == std::endian::little);
  output.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// A whole byte, which the page packs into a bit.
bool boolean(std::string& output, std::string_view text);
bool int32(std::string& output, std::string_view text);
bool int64(std::string& output, std::string_view text);
bool float32(std::string& output, std::string_view text);
bool float64(std::string& output, std::string_view text);

// The digits without the point. There must be as many after it as the column's scale.
bool decimal64(std::string& output, std::string_view text);
bool decimal128(std::string& output, std::string_view text);

// Days since 1970, microseconds since midnight, and microseconds since 1970.
bool date(std::string& output, std::string_view text);
bool time(std::string& output, std::string_view text);
bool timestamp(std::string& output, std::string_view text);

bool uuid(std::string& output, std::string_view text);
bool bytea(std::string& output, std::string_view text);
bool string(std::string& output, std::string_view text);

}  // namespace pgtether::mcp::exports::plain
