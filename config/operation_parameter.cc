#include "config/operation_parameter.h"

#include <absl/strings/ascii.h>
#include <absl/time/civil_time.h>
#include <absl/time/time.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace pgtether {
namespace {

using Type = OperationParameter::Type;

struct TypeInfo {
  std::string_view expectation;
  std::string_view sample;
};

// In the order of Type.
constexpr auto kTypes = std::to_array<TypeInfo>({
    {"text", ""},
    {"a whole number", "1"},
    {"a number", "1.5"},
    {"true or false", "true"},
    {"a date such as 2030-01-31", "2030-01-31"},
    {"a time with its zone, such as 2030-01-31T18:00:00Z", "2030-01-31T18:00:00Z"},
    {"a UUID", "00000000-0000-0000-0000-000000000000"},
});

// Wide enough for any bigint.
using Magnitude = long double;

template <typename Number>
std::optional<Magnitude> as_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto magnitude = static_cast<Magnitude>(number);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(magnitude))
    return std::nullopt;
  return magnitude;
}

std::optional<Magnitude> as_date(const std::string& text) {
  absl::CivilDay day;
  if (!absl::ParseCivilTime(text, &day) || absl::FormatCivilTime(day) != text) return std::nullopt;
  return day - absl::CivilDay();
}

std::optional<Magnitude> as_timestamp(const std::string& text) {
  absl::Time time;
  if (!as_date(text.substr(0, text.find('T'))) ||
      !absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    return std::nullopt;
  }
  return absl::ToUnixMicros(time);
}

// Where the value stands among those of a type with an order. Nothing if it is not of that type.
std::optional<Magnitude> magnitude_of(Type type, std::string_view text) {
  switch (type) {
    case Type::kInt:
      return as_number<std::int64_t>(text);
    case Type::kNumeric:
      return as_number<Magnitude>(text);
    case Type::kDate:
      return as_date(std::string(text));
    case Type::kTimestamp:
      return as_timestamp(std::string(text));
    default:
      return std::nullopt;
  }
}

bool is_uuid(std::string_view text, std::string_view sample) {
  return std::ranges::equal(text, sample, [](char given, char model) {
    return model == '-' ? given == '-' : absl::ascii_isxdigit(static_cast<unsigned char>(given));
  });
}

std::uint64_t characters_in(std::string_view text) {
  const auto starts_one = [](char byte) { return (static_cast<unsigned>(byte) & 0xC0U) != 0x80U; };
  return static_cast<std::uint64_t>(std::ranges::count_if(text, starts_one));
}

}  // namespace

bool OperationParameter::accepts(std::string_view value) const {
  if (!choices.empty() && std::ranges::count(choices, value) == 0) return false;
  if (characters_in(value) > max_length || value.find('\0') != std::string_view::npos) return false;
  if (type == Type::kText) return true;
  if (type == Type::kBoolean) return value == "true" || value == "false";
  if (type == Type::kUuid) return is_uuid(value, sample());
  const std::optional<Magnitude> magnitude = magnitude_of(type, value);
  return magnitude && !(min && magnitude < magnitude_of(type, *min)) &&
         !(max && magnitude > magnitude_of(type, *max));
}

// A `timestamp` without time zone would drop the offset, and so read one instant in many ways.
std::string OperationParameter::as_bound(const std::string& value) const {
  if (type != Type::kTimestamp) return value;
  const auto micros = static_cast<std::int64_t>(as_timestamp(value).value());
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%E*SZ", absl::FromUnixMicros(micros),
                          absl::UTCTimeZone());
}

std::string OperationParameter::expectation() const {
  if (!choices.empty()) return fmt::format("one of {}", fmt::join(choices, ", "));
  std::string text(kTypes.at(static_cast<std::size_t>(type)).expectation);
  if (type == Type::kText) text += fmt::format(" of at most {} characters", max_length);
  if (min) text += ", at least " + *min;
  if (max) text += ", at most " + *max;
  return text;
}

std::string_view OperationParameter::sample() const {
  return kTypes.at(static_cast<std::size_t>(type)).sample;
}

OperationParameter config::read_parameter(const Value& map) {
  OperationParameter parameter;
  read_keys(map, parameter_keys(), parameter);
  if (parameter.name.empty()) map.fail("a parameter needs a name");

  const OperationParameter unbounded{.type = parameter.type};
  for (const char* key : {"min", "max"}) {
    const Value* bound = map.find(key);
    if (bound == nullptr) continue;
    if (!magnitude_of(parameter.type, parameter.sample())) {
      bound->fail("fits only the types int, numeric, date and timestamp");
    }
    if (!unbounded.accepts(bound->text())) bound->reject("is not " + unbounded.expectation());
  }
  if (parameter.min && parameter.max &&
      magnitude_of(parameter.type, *parameter.min) > magnitude_of(parameter.type, *parameter.max)) {
    map.find("min")->reject("is above max");
  }
  if (const Value* choices = map.find("choices")) {
    for (const Value& choice : choices->items()) {
      if (!unbounded.accepts(choice.text())) choice.reject("is not " + unbounded.expectation());
    }
  }
  if (const Value* fallback = map.find("default")) {
    if (parameter.from == OperationParameter::Source::kTenant) fallback->fail("a tenant has none");
    if (!parameter.accepts(fallback->text())) fallback->reject("is not " + parameter.expectation());
  }
  return parameter;
}

}  // namespace pgtether
