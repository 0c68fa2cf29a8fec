#pragma once

#include <vector>

#include "config/load.h"
#include "config/value.h"

namespace pgtether::config {

// What one source says, as maps from keys to values.
struct Layer {
  Value settings;
  // A file has this among its settings, under `policies`.
  Value default_policy;
};

// The file, the variables and the flags, weakest first. Refers to `sources`. Throws Error.
std::vector<Layer> read_layers(const Sources& sources);

}  // namespace pgtether::config
