#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/mcp/envelope.h"
#include "proxy/mcp/sandboxes/errand.h"
#include "proxy/mcp/sandboxes/record.h"
#include "proxy/net/grant.h"
#include "proxy/net/worker.h"

namespace pgtether::mcp {

struct Identity;

namespace sandboxes {

struct Clone;
struct Offer;
struct Plan;

// The event loop's side of sandboxes. The records on the target are the truth; this remembers those
// that callers have asked for, and drops what is due.
class Keeper {
 public:
  explicit Keeper(net::Worker& worker) : worker_(worker) {}

  // From then on it sweeps the target, at each expiry and at least once a minute.
  void start();

  // Makes grant() know of `profile`, if that is a sandbox of the caller's.
  net::Async<std::optional<Error>> look_up(const Identity& caller, std::string_view profile);
  [[nodiscard]] std::optional<net::Grant> grant(const Identity& caller, std::string_view profile,
                                                void (*adapt_policy)(Policy&));
  // Adds the caller's sandboxes to a reply of list_profiles.
  net::Task list(const Identity& caller, Envelope& profiles);

  net::Async<Result<Clone>> clone(Plan plan);
  net::Async<std::optional<Error>> drop(const Identity& caller, std::string name);

  // Runs `work(patience)` on the thread for short visits to the target.
  template <typename F>
  auto visit(const Sandboxes& settings, F work) {
    return run_errand(clerk_, worker_.loop(), settings.command_timeout, std::move(work));
  }

 private:
  struct Known {
    Record record;
    // For the configuration that it was last used under.
    std::shared_ptr<net::Runtime> runtime;
  };

  net::Async<std::optional<Error>> learn(const Identity& caller);
  [[nodiscard]] Known* find(const Identity& caller, std::string_view name);
  // The names of those whose roles have the passwords that `settings` give them.
  [[nodiscard]] std::set<std::string> known_names(const Sandboxes& settings) const;
  void forget(std::set<std::string> names, const std::vector<Record>& unless_among);
  net::Task sweep_for_ever();
  net::Async<Instant::duration> sweep();

  net::Worker& worker_;
  std::map<std::string, Known, std::less<>> known_;
  net::Background clerk_;
  // By owner, whose clones run one at a time and hold up nobody else's.
  std::map<std::string, std::shared_ptr<net::Background>> copiers_;
  net::Callback sweep_now_;
  std::optional<net::Task> sweeping_;
};

// A sandbox as the tools' results show it.
Json describe(const Record& record);

}  // namespace sandboxes
}  // namespace pgtether::mcp
