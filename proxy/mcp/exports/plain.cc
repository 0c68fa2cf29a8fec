#include "proxy/mcp/exports/plain.h"

#include <absl/numeric/int128.h>
#include <absl/time/civil_time.h>

#include <charconv>
#include <cstdint>
#include <cstring>

namespace pgtether::mcp::exports::plain {
namespace {

constexpr std::int64_t kSecond = 1'000'000;
constexpr std::int64_t kDay = 86'400 * kSecond;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Reads dates and times in the ISO style. Its first fault sticks.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool read_all() const { return ok_ && rest_.empty(); }

  bool accept(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }
  void expect(char c) { ok_ = accept(c) && ok_; }

  // Since 1970. The era is at the far end of the text.
  std::int64_t days() {
    constexpr std::string_view kBeforeChrist = " BC";
    const bool is_early = rest_.ends_with(kBeforeChrist);
    if (is_early) rest_.remove_suffix(kBeforeChrist.size());
    const std::int64_t year = number(4);
    expect('-');
    const std::int64_t month = number();
    expect('-');
    return absl::CivilDay(is_early ? 1 - year : year, month, number()) - absl::CivilDay(1970);
  }

  // Hours, and whichever of minutes, seconds and a fraction follow, as microseconds.
  std::int64_t clock() {
    std::int64_t time = number() * 3600 * kSecond;
    if (accept(':')) time += number() * 60 * kSecond;
    if (accept(':')) time += number() * kSecond;
    if (!accept('.')) return time;
    for (std::int64_t unit = kSecond / 10; unit > 0 && at_digit(); unit /= 10) {
      time += digit() * unit;
    }
    return time;
  }

  std::int64_t offset_from_utc() {
    if (accept('+')) return clock();
    return accept('-') ? -clock() : 0;
  }

 private:
  [[nodiscard]] bool at_digit() const { return !rest_.empty() && is_digit(rest_.front()); }

  int digit() {
    const int value = rest_.front() - '0';
    rest_.remove_prefix(1);
    return value;
  }

  std::int64_t number(int least_digits = 2) {
    constexpr int kMostDigits = 7;
    std::int64_t value = 0;
    int digits = 0;
    for (; digits < kMostDigits && at_digit(); ++digits) value = value * 10 + digit();
    ok_ = ok_ && digits >= least_digits;
    return value;
  }

  std::string_view rest_;
  bool ok_ = true;
};

template <typename Number>
bool append_number(std::string& output, std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  append_little_endian(output, number);
  return error == std::errc() && end == text.end();
}

// In two's complement. False for NaN.
template <typename Unsigned>
bool read_unscaled(std::string_view text, Unsigned& value) {
  const bool is_negative = text.starts_with('-');
  for (const char c : text.substr(is_negative ? 1 : 0)) {
    if (c == '.') continue;
    if (!is_digit(c)) return false;
    value = value * 10 + static_cast<unsigned>(c - '0');
  }
  if (is_negative) value = -value;
  return true;
}

// Takes `digits` digits from the front of `text`, and appends the byte that they spell.
bool append_byte(std::string& output, std::string_view& text, std::size_t digits, int base) {
  if (text.size() < digits) return false;
  unsigned char byte = 0;
  const char* const end = text.begin() + digits;
  const bool is_whole = std::from_chars(text.begin(), end, byte, base).ptr == end;
  output += static_cast<char>(byte);
  text.remove_prefix(digits);
  return is_whole;
}

bool append_from_hex(std::string& output, std::string_view text) {
  while (!text.empty()) {
    if (text.front() == '-') text.remove_prefix(1);
    if (!append_byte(output, text, 2, 16)) return false;
  }
  return true;
}

// What the server prints under bytea_output = escape.
bool append_from_escapes(std::string& output, std::string_view text) {
  while (!text.empty()) {
    const bool is_escape = text.front() == '\\';
    if (is_escape) text.remove_prefix(1);
    if (!is_escape || text.starts_with('\\')) {
      output += text.front();
      text.remove_prefix(1);
    } else if (!append_byte(output, text, 3, 8)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool boolean(std::string& output, std::string_view text) {
  output += static_cast<char>(text == "t");
  return true;
}

bool int32(std::string& output, std::string_view text) {
  return append_number<std::int32_t>(output, text);
}

bool int64(std::string& output, std::string_view text) {
  return append_number<std::int64_t>(output, text);
}

bool float32(std::string& output, std::string_view text) {
  return append_number<float>(output, text);
}

bool float64(std::string& output, std::string_view text) {
  return append_number<double>(output, text);
}

bool decimal64(std::string& output, std::string_view text) {
  std::uint64_t value = 0;
  if (!read_unscaled(text, value)) return false;
  append_little_endian(output, value);
  return true;
}

// Unlike every other number, it is big-endian.
bool decimal128(std::string& output, std::string_view text) {
  absl::uint128 value = 0;
  if (!read_unscaled(text, value)) return false;
  append_little_endian(output, __builtin_bswap64(absl::Uint128High64(value)));
  append_little_endian(output, __builtin_bswap64(absl::Uint128Low64(value)));
  return true;
}

bool date(std::string& output, std::string_view text) {
  Scanner scanner(text);
  append_little_endian(output, static_cast<std::int32_t>(scanner.days()));
  return scanner.read_all();
}

bool time(std::string& output, std::string_view text) {
  Scanner scanner(text);
  const std::int64_t since_midnight = scanner.clock();
  append_little_endian(output, since_midnight);
  return scanner.read_all() && since_midnight < kDay;
}

bool timestamp(std::string& output, std::string_view text) {
  Scanner scanner(text);
  absl::int128 moment = absl::int128(scanner.days()) * kDay;
  scanner.expect(' ');
  moment += scanner.clock();
  moment -= scanner.offset_from_utc();
  append_little_endian(output, static_cast<std::int64_t>(moment));
  // PostgreSQL counts from 2000, and so reaches 30 years further.
  return scanner.read_all() && moment < INT64_MAX;
}

bool uuid(std::string& output, std::string_view text) { return append_from_hex(output, text); }

bool bytea(std::string& output, std::string_view text) {
  std::uint32_t size = 0;
  append_little_endian(output, size);
  const std::size_t start = output.size();
  const bool is_read = text.starts_with("\\x") ? append_from_hex(output, text.substr(2))
                                               : append_from_escapes(output, text);
  size = static_cast<std::uint32_t>(output.size() - start);
  std::memcpy(&output[start - sizeof size], &size, sizeof size);
  return is_read;
}

bool string(std::string& output, std::string_view text) {
  append_little_endian(output, static_cast<std::uint32_t>(text.size()));
  output += text;
  return true;
}

}  // namespace pgtether::mcp::exports::plain
