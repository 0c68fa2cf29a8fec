#pragma once

#include <string>

#include "config/config.h"

namespace pgtether::config {

// The settings, profiles, policies and principals in force, laid out like the file, less secrets.
std::string describe(const Config& config);

// `page` with a fresh table of keys after each of its lines "<!-- keys: NAME -->".
std::string refresh_reference(const std::string& page);

}  // namespace pgtether::config
