#include "proxy/observe/fields.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace pgtether::observe {

Fields& Fields::json(std::string_view key, std::string_view value) {
  members_.append(",\"").append(key).append("\":").append(value);
  return *this;
}

Fields& Fields::text(std::string_view key, std::string_view value) {
  if (value.empty()) return *this;
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (!std::ranges::all_of(value, is_plain)) return json(key, quoted(value));
  json(key, "\"").members_.append(value).push_back('"');
  return *this;
}

Fields& Fields::number(std::string_view key, std::uint64_t value) {
  const fmt::format_int digits(value);
  return json(key, {digits.data(), digits.size()});
}

Fields& Fields::milliseconds(std::string_view key, Instant::duration value) {
  const auto micros = std::chrono::round<std::chrono::microseconds>(value).count();
  return json(key, fmt::format(FMT_COMPILE("{}.{:03}"), micros / 1000, micros % 1000));
}

Fields& Fields::append(const Fields& more) {
  members_ += more.members_;
  return *this;
}

std::string quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string timestamp(WallClock::time_point time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::microseconds>(time - day));
  return fmt::format(FMT_COMPILE("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z"), int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

}  // namespace pgtether::observe
