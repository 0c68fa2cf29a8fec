#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "rules/units.h"

namespace pgtether::observe {

using WallClock = std::chrono::system_clock;

// Members of a JSON object, each with a comma in front, written straight to text. A tree for each
// statement would cost more than relaying it.
class Fields {
 public:
  // Left out if empty. Bytes that are not UTF-8 become U+FFFD.
  Fields& text(std::string_view key, std::string_view value);
  Fields& number(std::string_view key, std::uint64_t value);
  Fields& milliseconds(std::string_view key, Instant::duration value);
  // `value` is JSON already.
  Fields& json(std::string_view key, std::string_view value);
  Fields& append(const Fields& more);

  [[nodiscard]] const std::string& members() const { return members_; }
  void clear() { members_.clear(); }

 private:
  std::string members_;
};

std::string quoted(std::string_view text);
// RFC 3339 in UTC, to the microsecond.
std::string timestamp(WallClock::time_point time);

}  // namespace pgtether::observe
