#include "rules/units.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

namespace pgtether {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr double kKilo = 1024;
constexpr double kSecond = 1000;

// The printed units come first, largest first, down to the one with factor 1. The rest are only
// read.
constexpr auto kSizeUnits = std::to_array<Unit>({
    {"TB", kKilo* kKilo* kKilo* kKilo},
    {"GB", kKilo* kKilo* kKilo},
    {"MB", kKilo* kKilo},
    {"kB", kKilo},
    {"B", 1},
    {"", 1},
    {"TiB", kKilo* kKilo* kKilo* kKilo},
    {"GiB", kKilo* kKilo* kKilo},
    {"MiB", kKilo* kKilo},
    {"KiB", kKilo},
    {"bytes", 1},
});

constexpr auto kTimeUnits = std::to_array<Unit>({
    {"d", 86'400 * kSecond},
    {"h", 3'600 * kSecond},
    {"min", 60 * kSecond},
    {"s", kSecond},
    {"ms", 1},
    {"", 1},
    {"us", 0.001},
    {"sec", kSecond},
    {"second", kSecond},
    {"seconds", kSecond},
    {"m", 60 * kSecond},
    {"minute", 60 * kSecond},
    {"minutes", 60 * kSecond},
    {"hour", 3'600 * kSecond},
    {"hours", 3'600 * kSecond},
    {"day", 86'400 * kSecond},
    {"days", 86'400 * kSecond},
});

std::string format_amount(std::uint64_t amount, std::span<const Unit> units) {
  const Unit& unit = *std::ranges::find_if(units, [&](const Unit& candidate) {
    const auto factor = static_cast<std::uint64_t>(candidate.factor);
    return factor == 1 || (amount != 0 && amount % factor == 0);
  });
  return fmt::format("{}{}", amount / static_cast<std::uint64_t>(unit.factor), unit.name);
}

std::string_view trim(std::string_view text) {
  const auto trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {trimmed.data(), trimmed.size()};
}

std::optional<std::uint64_t> parse_amount(std::string_view text, std::span<const Unit> units) {
  // Beyond this a double no longer holds every integer.
  constexpr double kLargest = 0x1p53;

  text = trim(text);
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (error != std::errc{}) return std::nullopt;

  const std::string_view name = trim(text.substr(static_cast<std::size_t>(end - text.data())));
  const auto unit = std::ranges::find_if(units, [&](const Unit& candidate) {
    return std::ranges::equal(candidate.name, name, {}, absl::ascii_tolower, absl::ascii_tolower);
  });
  if (unit == units.end()) return std::nullopt;

  const double amount = std::rint(number * unit->factor);
  if (!std::isfinite(amount) || number < 0 || amount > kLargest) return std::nullopt;
  return static_cast<std::uint64_t>(amount);
}

}  // namespace

std::string to_string(Bytes size) { return format_amount(size.value, kSizeUnits); }

std::string to_string(Duration duration) {
  return format_amount(static_cast<std::uint64_t>(duration.count()), kTimeUnits);
}

std::optional<Bytes> parse_bytes(std::string_view text) {
  const auto amount = parse_amount(text, kSizeUnits);
  return amount ? std::optional(Bytes{*amount}) : std::nullopt;
}

std::optional<Duration> parse_duration(std::string_view text) {
  const auto amount = parse_amount(text, kTimeUnits);
  return amount ? std::optional(Duration(*amount)) : std::nullopt;
}

}  // namespace pgtether
