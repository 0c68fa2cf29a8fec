#pragma once

#include <string>
#include <vector>

#include "config/environment.h"

namespace pgtether::cli {

// Runs the subcommand that `arguments` name, and returns the exit status. The first argument is the
// one after the program's name.
int run(std::vector<std::string> arguments, config::Environment environment);

}  // namespace pgtether::cli
