#include "proxy/cli/process.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <string_view>

#include "config/keys.h"

namespace pgtether::cli {
namespace {

bool is_secret_flag(std::string_view argument) {
  return std::ranges::any_of(config::flag_keys(), [&](const config::KeyInfo& key) {
    return key.is_secret() && key.flag() == argument;
  });
}

bool looks_like_credentials(const std::string& argument) {
  return (absl::StrContains(argument, "://") && absl::StrContains(argument, '@')) ||
         absl::StrContains(absl::AsciiStrToLower(argument), "password");
}

// Where the part of `argument` that has to go begins.
std::size_t secret_offset(const std::string& argument, std::string_view previous) {
  if (is_secret_flag(previous)) return 0;
  const std::size_t equals = argument.find('=');
  if (equals != std::string::npos && is_secret_flag(argument.substr(0, equals))) return equals + 1;
  return looks_like_credentials(argument) ? 0 : argument.size();
}

std::span<char*> environment_entries() {
  std::size_t count = 0;
  while (environ[count] != nullptr) ++count;
  return {environ, count};
}

}  // namespace

std::vector<std::string> take_arguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const std::size_t offset = secret_offset(argument, i > 1 ? arguments.back() : "");
    std::fill(argv[i] + offset, argv[i] + argument.size(), '*');
    arguments.push_back(argument);
  }
  return arguments;
}

config::Environment read_environment() {
  config::Environment environment;
  for (const std::string_view entry : environment_entries()) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
  }
  return environment;
}

void hide_from_same_user() {
  // /proc/PID/environ shows the strings that the process began with, whatever setenv has done
  // since.
  const config::Environment copy = read_environment();
  for (char* entry : environment_entries()) explicit_bzero(entry, std::strlen(entry));
  clearenv();
  for (const auto& [name, value] : copy) setenv(name.c_str(), value.c_str(), 1);
  // Without this, ptrace and /proc/PID/mem would show the copies.
  prctl(PR_SET_DUMPABLE, 0);
}

std::string own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

bool sent_by_kernel(const siginfo_t& signal) { return signal.si_code == SI_KERNEL; }

void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  return set;
}

}  // namespace pgtether::cli
