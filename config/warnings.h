#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "config/config.h"

namespace pgtether::config {

// What is valid but is unlikely to be meant: limits that defeat each other, and principals that no
// client can become.
std::vector<std::string> warnings(const Config& config, std::chrono::system_clock::time_point now);

}  // namespace pgtether::config
