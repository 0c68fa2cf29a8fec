#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace pgtether::config {

using Environment = std::map<std::string, std::string, std::less<>>;

// Empty for a variable that is not set.
inline std::string value_of(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

}  // namespace pgtether::config
