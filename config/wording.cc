#include "config/wording.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

namespace pgtether::config {
namespace {

constexpr std::size_t kLongestShown = 64;
constexpr std::size_t kMostNamesListed = 12;

char fold(char c) { return c == '-' ? '_' : absl::ascii_tolower(static_cast<unsigned char>(c)); }

const std::string& nearest(std::string_view text, std::span<const std::string> names) {
  return *std::ranges::min_element(
      names, {}, [&](const std::string& name) { return edit_distance(text, name); });
}

bool may_hold_secret(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  return text.find_first_of("=\r\n") != std::string_view::npos || has("://") || has("secret:") ||
         has("password:") || (has(":") && has("@"));
}

}  // namespace

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from.substr(0, kLongestShown)) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (fold(c) == fold(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

bool is_safe_to_show(std::string_view text) {
  return text.size() <= kLongestShown && !may_hold_secret(text);
}

std::string quote(std::string_view text) {
  return is_safe_to_show(text) ? fmt::format("\"{}\"", text) : "the value";
}

std::string show_path(std::string_view path) {
  return may_hold_secret(path) ? "the file" : std::string(path);
}

std::optional<std::string> close_name(std::string_view text, std::span<const std::string> names) {
  if (names.empty()) return std::nullopt;
  const std::string& name = nearest(text, names);
  if (edit_distance(text, name) > std::max<std::size_t>(2, text.size() / 3)) return std::nullopt;
  return name;
}

std::string suggest(std::string_view text, std::span<const std::string> names) {
  if (names.empty()) return "none is defined";
  if (const auto name = close_name(text, names)) return fmt::format("did you mean {}?", *name);
  if (names.size() > kMostNamesListed) {
    return fmt::format("the nearest valid name is {}", nearest(text, names));
  }
  return fmt::format("choose from {}", fmt::join(names, ", "));
}

}  // namespace pgtether::config
