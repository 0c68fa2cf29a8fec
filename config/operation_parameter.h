#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/keys.h"

namespace pgtether {

// A parameter of an approved operation. Its values are kept as the text that PostgreSQL gets.
struct OperationParameter {
  enum class Type : std::uint8_t { kText, kInt, kNumeric, kBoolean, kDate, kTimestamp, kUuid };
  enum class Source : std::uint8_t { kCaller, kTenant };

  [[nodiscard]] bool accepts(std::string_view value) const;
  // What the server gets for a value that is accepted.
  [[nodiscard]] std::string as_bound(const std::string& value) const;
  // What it accepts, as in "a whole number, at most 100".
  [[nodiscard]] std::string expectation() const;
  // Some value of its type, or nothing for text, which PostgreSQL may read as any type.
  [[nodiscard]] std::string_view sample() const;

  std::string name;
  Type type = Type::kText;
  std::string description;
  Source from = Source::kCaller;
  // Without one, the caller must give a value.
  std::optional<std::string> fallback;
  std::optional<std::string> min;
  std::optional<std::string> max;
  std::uint64_t max_length = 1'000;
  std::vector<std::string> choices;
};

namespace config {

Keys<OperationParameter> parameter_keys();

// Throws Error.
OperationParameter read_parameter(const Value& map);

}  // namespace config
}  // namespace pgtether
