#include "rules/name_patterns.h"

#include <algorithm>
#include <cstddef>

namespace pgtether {
namespace {

constexpr std::size_t kMaxNameBytes = 63;

bool matches_pattern(std::string_view pattern, std::string_view name) {
  std::size_t pattern_index = 0;
  std::size_t name_index = 0;
  std::size_t after_star = 0;
  std::size_t star_end = 0;
  while (name_index < name.size()) {
    const std::string_view rest = pattern.substr(pattern_index);
    if (rest.starts_with('*')) {
      after_star = ++pattern_index;
      star_end = name_index;
    } else if (rest.starts_with('?') || rest.starts_with(name[name_index])) {
      ++pattern_index;
      ++name_index;
    } else if (after_star > 0) {
      pattern_index = after_star;
      name_index = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', pattern_index) == std::string_view::npos;
}

}  // namespace

bool matches_any_pattern(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return matches_pattern(pattern, name.substr(0, kMaxNameBytes));
  });
}

}  // namespace pgtether
