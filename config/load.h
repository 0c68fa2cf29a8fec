#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "config/config.h"
#include "config/environment.h"

namespace pgtether::config {

// All that `load` depends on besides files, so that a reload can call it again.
struct Sources {
  // By the key's name: {"max_rows", "500"}, {"tls.cert", "server.pem"}.
  std::map<std::string, std::string> flags;
  Environment environment;
  // From --config. If it is empty, PGTETHER_CONFIG may name the file.
  std::string file;
};

// A flag beats a variable, which beats the file. An error names the place and the cause, and holds
// no secret. Having no upstream is no error: the Config then has no profiles.
absl::StatusOr<Config> load(const Sources& sources);

std::vector<std::string> policy_names(const Config& config);
std::vector<std::string> profile_names(const Config& config);

}  // namespace pgtether::config
