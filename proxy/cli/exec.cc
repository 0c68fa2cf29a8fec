#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>

#include "config/principals.h"
#include "config/reroute.h"
#include "config/wording.h"
#include "proxy/cli/child.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/log_sink.h"
#include "proxy/cli/process.h"
#include "proxy/net/random.h"
#include "proxy/net/server.h"

namespace pgtether::cli {
namespace {

using net::Server;

// As a shell would give them.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

constexpr std::size_t kHeldLogLines = 50;
constexpr Bytes kMostOfDotenv = megabytes(1);

// A terminal belongs to the command while that runs, so the log's last lines wait until the end.
class Log {
 public:
  explicit Log(const Config& config) {
    spdlog::sink_ptr sink = make_log_sink();
    if (isatty(STDERR_FILENO) == 1) sink = held_;
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("exec", sink));
    spdlog::set_pattern("pgtether: %l: %v");
    // That the private proxy listens, and who connects to it, is no news.
    const auto level = spdlog::level::from_str(config.log_level);
    spdlog::set_level(level == spdlog::level::info ? spdlog::level::warn : level);
  }

  void release() const {
    for (const std::string& line : held_->last_formatted()) std::fputs(line.c_str(), stderr);
  }

 private:
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> held_ =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(kHeldLogLines);
};

absl::StatusOr<const Profile*> main_profile(const Config& config, const Principal& agent,
                                            const std::string& wanted) {
  const std::vector<std::string> usable =
      agent.profiles.empty() ? config::profile_names(config) : agent.profiles;
  const std::string& name = wanted.empty() ? usable.front() : wanted;
  if (std::ranges::count(usable, name) == 0) {
    return absl::InvalidArgumentError(
        fmt::format("--profile: {} is not a profile that agent may use; {}", config::quote(name),
                    config::suggest(name, usable)));
  }
  return &*std::ranges::find(config.profiles, name, &Profile::name);
}

void warn_about_dotenv(const Config& config) {
  // Some secret stores make it a pipe, which is the command's to read.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(".env", ignored)) return;
  std::string text(kMostOfDotenv.value, '\0');
  std::ifstream file(".env");
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  const std::vector<std::string> names = config::bypasses_in_dotenv(text, config);
  if (names.empty()) return;
  say(fmt::format(
      "warning: ./.env names the upstream or holds its password ({}); a program that reads that "
      "file can connect without budgets",
      fmt::join(names, ", ")));
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void report(const net::Totals& totals) {
  if (totals.connections == 0) {
    say("warning: no client logged in; if the command got to the database, it went round the "
        "budgets and not by DATABASE_URL or the PG* variables");
    return;
  }
  const std::string trips = absl::StrJoin(totals.trips, ", ", absl::PairFormatter(" x"));
  say(fmt::format("{}, {}, {}, {}; {}", counted(totals.connections, "connection"),
                  counted(totals.statements, "statement"), counted(totals.rows.value, "row"),
                  counted(totals.bytes.value, "byte"),
                  trips.empty() ? "no trips" : "trips: " + trips));
}

int run_behind(Server& server, Child& child, const config::Rerouted& rerouted, const Log& log) {
  if (!rerouted.withheld.empty()) {
    say(fmt::format("not passing on {}, for holding a real password",
                    fmt::join(rerouted.withheld, ", ")));
  }
  if (const absl::Status status = child.start(rerouted.command); !status.ok()) {
    server.stop(Duration::zero());
    return fail(status, absl::IsNotFound(status) ? kExitNotFound : kExitCannotRun);
  }
  // Only now, since the command would inherit it.
  raise_open_file_limit();
  const int wait_status = child.wait();
  server.stop(Duration::zero());
  log.release();
  report(server.totals());
  return pass_on(wait_status);
}

}  // namespace

int exec(const Request& request) {
  Child child;
  hide_from_same_user();

  const std::string secret = absl::BytesToHexString(net::random_bytes(24));
  config::Sources sources = request.sources;
  sources.flags.erase("secret_file");
  sources.flags["secret"] = secret;
  auto loaded = load_with_upstream(sources);
  if (!loaded.ok()) return fail(loaded.status(), kExitUsage);
  auto served = keep_one_principal(*loaded, request, secret);
  if (!served.ok()) return fail(served.status(), kExitUsage);
  served->listen = {{.host = "127.0.0.1", .port = 0}};
  // What is left in `loaded` is what the command must not learn.
  std::erase_if(loaded->principals, [](const Principal& one) { return one.name == kAgent; });
  const auto profile = main_profile(*loaded, served->principals.front(), request.profile);
  if (!profile.ok()) return fail(profile.status(), kExitUsage);

  const Log log(*served);
  const auto server = Server::start(*served, {.secrets_only = true});
  if (!server.ok()) return fail(server.status(), kExitFailure);
  const auto rerouted = config::reroute({request.command, sources.environment}, *loaded, **profile,
                                        {(*server)->endpoints().front().port, secret});
  if (!rerouted.ok()) {
    (*server)->stop(Duration::zero());
    return fail(rerouted.status(), kExitUsage);
  }
  warn_about_dotenv(*loaded);
  return run_behind(**server, child, *rerouted, log);
}

}  // namespace pgtether::cli
