#include "config/expansion.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <optional>

namespace pgtether::config {
namespace {

struct Reference {
  std::string_view name;
  std::optional<std::string_view> fallback;
  std::size_t length = 0;
};

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_';
  });
}

// `text` begins with "${".
std::optional<Reference> read_reference(std::string_view text) {
  const std::size_t close = text.find('}');
  if (close == std::string_view::npos) return std::nullopt;
  const std::string_view inside = text.substr(2, close - 2);
  const std::size_t separator = inside.find(":-");
  Reference reference{.name = inside.substr(0, separator), .length = close + 1};
  if (separator != std::string_view::npos) reference.fallback = inside.substr(separator + 2);
  if (!is_name(reference.name)) return std::nullopt;
  return reference;
}

absl::StatusOr<std::string> look_up(const Reference& reference, const Environment& environment) {
  std::string value = value_of(environment, reference.name);
  if (value.empty() && reference.fallback) return std::string(*reference.fallback);
  if (!environment.contains(reference.name)) {
    return absl::InvalidArgumentError(fmt::format("the variable {} is not set", reference.name));
  }
  return value;
}

}  // namespace

std::string verbatim(std::string_view /*before*/, std::string_view value,
                     std::string_view /*after*/) {
  return std::string(value);
}

absl::StatusOr<std::string> expand(std::string_view text, const Environment& environment,
                                   Escape escape) {
  std::string result;
  for (std::size_t at = text.find("${"); at != std::string_view::npos; at = text.find("${")) {
    const std::string_view before = text.substr(0, at);
    const auto reference = read_reference(text.substr(at));
    if (before.ends_with('$')) {
      result.append(before).append(reference ? "{" : "${");
      text.remove_prefix(at + 2);
      continue;
    }
    if (!reference) {
      return absl::InvalidArgumentError("${ must begin ${NAME} or ${NAME:-fallback}");
    }
    const auto value = look_up(*reference, environment);
    if (!value.ok()) return value.status();
    text.remove_prefix(at + reference->length);
    result += before;
    result += escape(result, *value, text);
  }
  return result.append(text);
}

bool refers_to(std::string_view text, std::string_view variable) {
  return text.find(fmt::format("${{{}}}", variable)) != std::string_view::npos ||
         text.find(fmt::format("${{{}:-", variable)) != std::string_view::npos;
}

}  // namespace pgtether::config
