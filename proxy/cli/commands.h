#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <vector>

#include "config/load.h"

namespace pgtether::cli {

inline constexpr int kExitFailure = 1;
// The command line or the configuration is wrong.
inline constexpr int kExitUsage = 2;

// What the command line asks of a subcommand.
struct Request {
  config::Sources sources;
  // These are empty when not given.
  std::string policy;
  std::string principal;
  std::string profile;
  std::string client;
  std::string role;
  std::string statement;
  std::string session;
  std::string operation;
  std::string file;
  std::optional<std::string> sql;
  bool all = false;
  bool json = false;
  // What follows "--".
  std::vector<std::string> command;
};

// Each returns the exit status.
int serve(const Request& request);
int exec(const Request& request);
int mcp(const Request& request);
int doctor(const Request& request);
int check(const Request& request);
int init(const Request& request);
int status(const Request& request);
int kill_work(const Request& request);
int pause_work(const Request& request);
int resume_work(const Request& request);
int audit(const Request& request);

// Prints a line on the standard error.
void say(const std::string& message);

// Prints why, and returns `exit_status`.
int fail(const absl::Status& status, int exit_status);

// Like config::load, but having no upstream is an error.
absl::StatusOr<Config> load_with_upstream(const config::Sources& sources);

// For a server that only its own process, or that process's child, can reach. Only the request's
// principal is left, `agent` by default, with `secret` and whatever else the file gives it.
absl::StatusOr<Config> keep_one_principal(Config config, const Request& request,
                                          const std::string& secret);
// Loads such a configuration, with no listeners.
absl::StatusOr<Config> load_for_one_principal(const Request& request);

absl::StatusOr<Policy> policy_named(const Config& config, const std::string& name);

}  // namespace pgtether::cli
