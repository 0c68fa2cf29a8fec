#include "proxy/mcp/sandboxes/keeper.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "config/wording.h"
#include "proxy/mcp/call.h"
#include "proxy/mcp/sandboxes/clone.h"
#include "proxy/mcp/sandboxes/target.h"
#include "proxy/net/log.h"
#include "proxy/net/sandbox_runtime.h"

namespace pgtether::mcp::sandboxes {
namespace {

constexpr Instant::duration kSweepInterval = std::chrono::minutes(1);

std::vector<Record> live_records(Target& target, const std::string& owner) {
  std::vector<Record> records = target.records();
  std::erase_if(records, [&](const Record& record) {
    return record.owner != owner || !record.database || record.has_expired();
  });
  return records;
}

}  // namespace

Json describe(const Record& record) {
  return {{"name", record.sandbox.name},
          {"database", record.sandbox.name},
          {"is_default", false},
          {"sandbox_of", record.sandbox.source},
          {"access", to_string(Access::kSchema)},
          {"expires_at", record.expires_at()}};
}

// Later, because this may not be the loop's thread.
void Keeper::start() {
  worker_.loop().post([this] { sweeping_.emplace(sweep_for_ever()); });
}

Keeper::Known* Keeper::find(const Identity& caller, std::string_view name) {
  const auto found = known_.find(name);
  if (found == known_.end() || !may_have_sandboxes(caller.config(), caller.policy())) {
    return nullptr;
  }
  const Record& record = found->second.record;
  const bool is_good = record.owner == owner_of(caller.config(), *caller.principal) &&
                       record.sandbox.password == password_for(*caller.config().sandboxes, name) &&
                       !record.has_expired();
  return is_good ? &found->second : nullptr;
}

Async<std::optional<Error>> Keeper::look_up(const Identity& caller, std::string_view profile) {
  if (!is_sandbox_name(profile) || find(caller, profile) != nullptr) co_return std::nullopt;
  co_return co_await learn(caller);
}

std::optional<net::Grant> Keeper::grant(const Identity& caller, std::string_view profile,
                                        void (*adapt_policy)(Policy&)) {
  Known* known = find(caller, profile);
  if (known == nullptr) return std::nullopt;
  const std::string& creator = caller.principal->name;
  if (!known->runtime || known->runtime->config().sandboxes->outside != caller.config().sandboxes) {
    known->runtime = net::sandbox_runtime(*caller.runtime, creator, known->record.sandbox);
  }
  if (!known->runtime) return std::nullopt;
  net::Grant granted(known->runtime, {creator, std::string(profile), caller.address, adapt_policy,
                                      caller.operation});
  if (!granted.has_secret() || granted.refusal()) return std::nullopt;
  return granted;
}

std::set<std::string> Keeper::known_names(const Sandboxes& settings) const {
  std::set<std::string> names;
  for (const auto& [name, known] : known_) {
    if (known.record.sandbox.password == password_for(settings, name)) names.insert(name);
  }
  return names;
}

void Keeper::forget(std::set<std::string> names, const std::vector<Record>& unless_among) {
  for (const Record& record : unless_among) names.erase(record.sandbox.name);
  for (const std::string& name : names) known_.erase(name);
}

Async<std::optional<Error>> Keeper::learn(const Identity& caller) {
  if (!may_have_sandboxes(caller.config(), caller.policy())) co_return std::nullopt;
  const std::shared_ptr<const Sandboxes> settings = caller.config().sandboxes;
  const std::string owner = owner_of(caller.config(), *caller.principal);
  std::set<std::string> before = known_names(*settings);
  std::erase_if(before, [&](const auto& name) { return known_.at(name).record.owner != owner; });

  auto asking = visit(*settings, [settings, owner, before](const Patience& patience) {
    Target target(*settings, patience);
    std::vector<Record> records = live_records(target, owner);
    for (const Record& record : records) {
      // What its password is derived from may have changed since it was made.
      if (!before.contains(record.sandbox.name)) target.set_password(record.sandbox);
    }
    return records;
  });
  const Result<std::vector<Record>> answer = co_await asking;
  if (const auto* error = std::get_if<Error>(&answer)) co_return *error;

  const auto& records = std::get<std::vector<Record>>(answer);
  for (const Record& record : records) {
    if (!before.contains(record.sandbox.name)) known_[record.sandbox.name] = {record};
  }
  forget(std::move(before), records);
  co_return std::nullopt;
}

Task Keeper::list(const Identity& caller, Envelope& profiles) {
  const std::optional<Error> error = co_await learn(caller);
  if (error) {
    profiles.warnings.push_back({error->code, "Sandboxes may be missing. " + error->message});
  }
  std::size_t count = 0;
  for (const auto& [name, known] : known_) {
    if (!grant(caller, name, nullptr)) continue;
    profiles.result["profiles"].push_back(describe(known.record));
    ++count;
  }
  if (count > 0) profiles.summary += fmt::format(" And {} of your sandboxes.", count);
}

Async<Result<Clone>> Keeper::clone(Plan plan) {
  std::shared_ptr<net::Background>& place = copiers_[plan.record.owner];
  if (!place) place = std::make_shared<net::Background>();
  // At a stop this coroutine may outlive the keeper.
  const std::shared_ptr<net::Background> copier = place;
  const std::shared_ptr<const Sandboxes> settings = plan.settings;
  const std::string name = plan.record.sandbox.name;
  const auto is_made = std::make_shared<bool>(false);

  // The caller may leave when it is too late to stop the copier.
  absl::Cleanup if_abandoned = [&] {
    copier->post([settings, name, is_made] {
      if (*is_made) discard(*settings, name);
    });
  };
  auto work = [plan = std::move(plan), is_made](const Patience& patience) {
    Clone made = make_clone(plan, patience);
    *is_made = true;
    return made;
  };
  auto copying = run_errand(*copier, worker_.loop(), settings->command_timeout, std::move(work));
  Result<Clone> result = co_await copying;
  std::move(if_abandoned).Cancel();

  if (const auto* made = std::get_if<Clone>(&result)) {
    known_[name] = {made->record};
    if (sweep_now_) worker_.loop().post(sweep_now_);
  }
  co_return result;
}

Async<std::optional<Error>> Keeper::drop(const Identity& caller, std::string name) {
  const std::shared_ptr<const Sandboxes> settings = caller.config().sandboxes;
  const std::string owner = owner_of(caller.config(), *caller.principal);
  auto dropping = visit(*settings, [settings, owner, name](const Patience& patience) {
    Target target(*settings, patience);
    const auto is_it = [&](const Record& record) { return record.sandbox.name == name; };
    const bool is_own = std::ranges::any_of(live_records(target, owner), is_it);
    if (is_own) target.drop(name);
    return is_own;
  });
  const Result<bool> dropped = co_await dropping;
  if (const auto* error = std::get_if<Error>(&dropped)) co_return *error;
  if (std::get<bool>(dropped)) {
    known_.erase(name);
    co_return std::nullopt;
  }
  // Another's looks like one that does not exist.
  Error error = Error::of(Fault::kUnknownProfile,
                          fmt::format("{} is not one of your sandboxes, and nothing else can be "
                                      "deleted",
                                      config::quote(name)));
  error.handles.push_back({"list_profiles"});
  co_return error;
}

Task Keeper::sweep_for_ever() {
  while (true) {
    net::Wakeup due;
    sweep_now_ = due.callback();
    const Instant::duration pause = co_await sweep();
    net::Timer timer(worker_.loop());
    timer.start(pause, due.callback());
    co_await due;
  }
}

// Returns the time until the next is due.
Async<Instant::duration> Keeper::sweep() {
  const std::shared_ptr<const Sandboxes> settings = worker_.runtime()->config().sandboxes;
  if (!settings) co_return kSweepInterval;
  std::set<std::string> before;
  for (const auto& [name, known] : known_) before.insert(name);

  auto sweeping = visit(*settings, [settings](const Patience& patience) {
    return Target(*settings, patience).sweep();
  });
  const Result<std::vector<Record>> answer = co_await sweeping;
  if (const auto* error = std::get_if<Error>(&answer)) {
    spdlog::warn("cannot look for expired sandboxes: {}", net::printable(error->message));
    co_return kSweepInterval;
  }
  const auto& rest = std::get<std::vector<Record>>(answer);
  forget(std::move(before), rest);
  Instant::duration pause = kSweepInterval;
  for (const Record& record : rest) {
    pause = std::min<Instant::duration>(pause, record.expires - std::chrono::system_clock::now());
  }
  co_return pause;
}

}  // namespace pgtether::mcp::sandboxes
