#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pgtether {

using Duration = std::chrono::milliseconds;
using Instant = std::chrono::steady_clock::time_point;

// A count that does not mix with counts of other things.
template <typename Tag>
struct Count {
  std::uint64_t value = 0;

  friend constexpr auto operator<=>(Count, Count) = default;
  friend constexpr Count operator+(Count a, Count b) { return {a.value + b.value}; }
  constexpr Count& operator+=(Count other) { return *this = *this + other; }
};

using Rows = Count<struct RowsTag>;
using Bytes = Count<struct BytesTag>;

constexpr Bytes kilobytes(std::uint64_t count) { return {count << 10U}; }
constexpr Bytes megabytes(std::uint64_t count) { return {count << 20U}; }

// A budget. Without a value it is unlimited.
template <typename T>
using Limit = std::optional<T>;

template <typename T>
constexpr bool exceeds(T observed, const Limit<T>& limit) {
  return limit && observed > *limit;
}

// PostgreSQL's spelling, in the largest unit that is exact: "16MB", "90s".
std::string to_string(Bytes size);
std::string to_string(Duration duration);

// Reads a number and a unit, in any letter case: "16MB", "1.5 gb", "30s", "5min". A size without a
// unit is in bytes, and a duration without one is in milliseconds, as in PostgreSQL.
std::optional<Bytes> parse_bytes(std::string_view text);
std::optional<Duration> parse_duration(std::string_view text);

}  // namespace pgtether
