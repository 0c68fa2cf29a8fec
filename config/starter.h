#pragma once

#include <string>

#include "config/load.h"

namespace pgtether::config {

// The file that `pgtether init` writes, for a `config` that was loaded from `sources` without one.
// It has the upstream, the main budgets and whatever the flags say, but no password or secret.
std::string starter_file(const Config& config, const Sources& sources);

}  // namespace pgtether::config
