#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "config/environment.h"

// What `pgtether exec` changes so that its command finds the proxy and not the database.
namespace pgtether::config {

// Listens on 127.0.0.1 without TLS, for the principal `agent`.
struct PrivateProxy {
  std::uint16_t port = 0;
  std::string secret;
};

struct Command {
  std::vector<std::string> arguments;
  Environment environment;
};

struct Rerouted {
  Command command;
  // The variables that were dropped because they hold a password, in no form that can be rewritten.
  std::vector<std::string> withheld;
};

// Points DATABASE_URL and the PG* variables at `profile` behind the proxy, rewrites every other
// variable and argument that names one of the config's servers, and leaves no real password. Fails
// if an argument would still hold one.
absl::StatusOr<Rerouted> reroute(const Command& command, const Config& config,
                                 const Profile& profile, const PrivateProxy& proxy);

// The variables in the text of a .env file that name one of the servers or hold a password.
std::vector<std::string> bypasses_in_dotenv(std::string_view text, const Config& config);

}  // namespace pgtether::config
