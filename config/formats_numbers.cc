#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <climits>
#include <cmath>

#include "config/formats.h"

namespace pgtether::config::format {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr Duration kLongestPeriod = std::chrono::days(3650);
constexpr Bytes kLeastMessageSize = kilobytes(1);
// The server itself takes no larger message.
constexpr Bytes kMostMessageSize = megabytes(1024);

// With %ET standing for the T, in either case.
constexpr auto kMomentFormats = std::to_array<const char*>({
    "%Y-%m-%d",
    "%Y-%m-%d%ET%H:%M:%E*S %Ez",
    "%Y-%m-%d%ET%H:%M:%E*S",
    "%Y-%m-%d%ET%H:%M %Ez",
    "%Y-%m-%d%ET%H:%M",
});

std::string trimmed_text(const Value& value) {
  return std::string(absl::StripAsciiWhitespace(value.text()));
}

std::size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

// Whether `text` goes on with a separator and exactly three digits.
bool begins_with_group(std::string_view text, std::string_view separators) {
  return text.find_first_of(separators) == 0 && leading_digits(text.substr(1)) == 3;
}

// "10,000 kB" becomes "10000 kB". "1,5" and "0,500" stay, to be refused: theirs is a decimal comma.
std::string without_grouping(std::string text) {
  std::erase(text, '_');
  std::size_t digits = leading_digits(text);
  if (digits == 0 || digits > 3 || text.starts_with('0')) return text;
  while (begins_with_group(std::string_view(text).substr(digits), ", '")) {
    text.erase(digits, 1);
    digits += 3;
  }
  return text;
}

template <typename T>
std::optional<T> parse_whole_text(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

double read_number(const Value& value) {
  const std::string text = without_grouping(trimmed_text(value));
  const std::size_t digits = leading_digits(text);
  if (digits > 0 && digits <= 3 && !text.starts_with('0') &&
      begins_with_group(std::string_view(text).substr(digits), ".")) {
    value.reject("is ambiguous: its dot may mark thousands or decimals; write it without the dot");
  }
  const auto number = parse_whole_text<double>(text);
  if (!number || !std::isfinite(*number)) value.reject("is not a number, such as 10000");
  if (*number < 0) value.reject("is negative; to switch a budget off, write unlimited");
  return *number;
}

std::optional<Duration> duration_in(const Value& value) {
  return parse_duration(without_grouping(trimmed_text(value)));
}

}  // namespace

bool is_unlimited(const Value& value) {
  return absl::EqualsIgnoreCase(trimmed_text(value), "unlimited");
}

std::uint64_t read_count(const Value& value, std::uint64_t least, std::uint64_t most) {
  auto count = parse_whole_text<std::uint64_t>(without_grouping(trimmed_text(value)));
  if (!count) {
    // Programs that write YAML spell counts as 1e6 or 5000.0.
    const double number = read_number(value);
    if (number != std::floor(number)) value.reject("is not a whole number");
    if (number < 0x1p64) count = static_cast<std::uint64_t>(number);
  }
  if (!count || *count < least || *count > most) {
    value.reject(fmt::format("is out of range; it must be from {} to {}", least, most));
  }
  return *count;
}

double Cost::read(const Value& value) { return read_number(value); }

std::string Cost::show(double cost) { return fmt::format("{}", cost); }

Bytes Size::read(const Value& value) {
  const auto size = parse_bytes(without_grouping(trimmed_text(value)));
  if (!size) value.reject("is not a size, such as 16MB; the units are B, kB, MB, GB and TB");
  return *size;
}

Bytes MessageSize::read(const Value& value) {
  const Bytes size = Size::read(value);
  if (size < kLeastMessageSize || size > kMostMessageSize) {
    value.reject(fmt::format("is out of range; it must be from {} to {}", show(kLeastMessageSize),
                             show(kMostMessageSize)));
  }
  return size;
}

void refuse_zero_duration(const Value& value) {
  if (duration_in(value) == Duration::zero()) {
    value.reject(
        "is refused, because PostgreSQL reads a duration of 0 as off; write unlimited for that, or "
        "at least 1ms");
  }
}

Duration Period::read(const Value& value) {
  const auto duration = duration_in(value);
  if (!duration) {
    value.reject("is not a duration, such as 30s; the units are ms, s, min, h and d");
  }
  if (*duration == Duration::zero()) value.reject("is too short; it must be at least 1ms");
  if (!absl::ascii_isalpha(static_cast<unsigned char>(trimmed_text(value).back()))) {
    value.reject("needs a unit: ms, s, min, h or d");
  }
  if (*duration > kLongestPeriod) {
    value.reject(fmt::format("is too long; it must be at most {}", show(kLongestPeriod)));
  }
  return *duration;
}

Duration Window::read(const Value& value) {
  const std::string text = trimmed_text(value);
  const bool is_word = !text.empty() && std::ranges::all_of(text, absl::ascii_isalpha);
  const auto one_unit = is_word ? parse_duration("1" + text) : std::nullopt;
  return one_unit > Duration::zero() ? *one_unit : Period::read(value);
}

Duration Timeout::read(const Value& value) {
  if (duration_in(value) > Duration(INT_MAX)) {
    value.reject(fmt::format("is above PostgreSQL's limit of {}ms, about 24 days", INT_MAX));
  }
  return Period::read(value);
}

TimePoint Moment::read(const Value& value) {
  std::string text = absl::AsciiStrToUpper(trimmed_text(value));
  if (text.ends_with(" UTC")) text.resize(text.size() - 4);
  if (const std::size_t gap = text.find(' '); gap < text.find(':')) text[gap] = 'T';
  // %Y would also take the day of 01-02-27 for a year.
  if (leading_digits(text) == 4) {
    for (const char* pattern : kMomentFormats) {
      absl::Time moment;
      if (absl::ParseTime(pattern, text, &moment, nullptr)) return absl::ToChronoTime(moment);
    }
  }
  value.reject("is not a date or time, such as 2030-01-31 or 2030-01-31T18:00:00Z");
}

std::string Moment::show(const std::optional<TimePoint>& moment) {
  if (!moment) return {};
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(*moment), absl::UTCTimeZone());
}

}  // namespace pgtether::config::format
