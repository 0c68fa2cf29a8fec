#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace pgtether::net {

inline nlohmann::ordered_json or_null(const std::string& text) {
  return text.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(text);
}

}  // namespace pgtether::net
