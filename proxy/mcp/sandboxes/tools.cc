#include "proxy/mcp/sandboxes/tools.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>

#include "proxy/mcp/purposes.h"
#include "proxy/mcp/sandboxes/clone.h"
#include "proxy/mcp/sandboxes/target.h"
#include "proxy/net/log.h"

namespace pgtether::mcp::sandboxes {
namespace {

using Type = Parameter::Type;

constexpr std::size_t kMostNames = 100;
constexpr std::size_t kLongestName = 256;
constexpr auto kLists =
    std::to_array<std::string_view>({"exclude_tables", "extensions", "exclude_extensions"});

// pg_dump gives these values of its own.
constexpr auto kUnpinnable = std::to_array<std::string_view>(
    {"search_path", "row_security", "application_name", "datestyle", "intervalstyle"});

std::optional<Error> check_lists(const Call& call) {
  const auto is_name = [](const Json& item) {
    const std::string_view text = text_of(item);
    return !text.empty() && text.size() <= kLongestName && text.find('\0') == std::string::npos;
  };
  for (const std::string_view name : kLists) {
    const Json& list = member(call.arguments, name);
    if (list.size() <= kMostNames && std::ranges::all_of(list, is_name)) continue;
    return Error::of(Fault::kInvalidArgument,
                     fmt::format("{} takes up to {} strings, each of 1 to {} bytes", name,
                                 kMostNames, kLongestName));
  }
  return std::nullopt;
}

std::vector<std::string> names_in(const Json& arguments, std::string_view list) {
  const Json& names = member(arguments, list);
  return {names.begin(), names.end()};
}

std::optional<std::uint64_t> version_in(const Json& arguments) {
  const Json& version = member(arguments, "postgres_version");
  return version.is_null() ? std::nullopt : std::optional(version.get<std::uint64_t>());
}

// Row-level security may read any pinned setting, so a dump that lacks one could see other rows.
std::optional<Error> check_pins_hold(const net::Grant& grant) {
  const bool is_pooled = grant.config().upstream_pooling != UpstreamPooling::kNone;
  for (const auto& [name, value] : grant.principal()->settings) {
    if (!is_pooled && std::ranges::count(kUnpinnable, name) == 0) continue;
    Error error = Error::of(
        Fault::kPermissionDenied,
        fmt::format("it has row-level security, and pg_dump cannot be held to the pinned {}",
                    name));
    error.hint = "Clone it without data.";
    return blame(Side::kSource, std::move(error));
  }
  return std::nullopt;
}

Plan plan_for(const net::Grant& grant, const Json& arguments, Survey survey) {
  const std::vector<std::string> excluded = names_in(arguments, "exclude_extensions");
  std::erase_if(survey.extensions, [&](const Extension& extension) {
    return std::ranges::count(excluded, extension.name) > 0;
  });
  for (std::string& name : names_in(arguments, "extensions")) {
    survey.extensions.push_back({std::move(name)});
  }

  const Principal& principal = *grant.principal();
  const Profile& source = grant.route()->profile;
  const std::shared_ptr<const Sandboxes>& settings = grant.config().sandboxes;
  const std::string name = new_name();
  return {.settings = settings,
          .record = {.sandbox = {.name = name,
                                 .password = password_for(*settings, name),
                                 .source = source.name,
                                 .clearance = clearance_of(principal, source)},
                     .admin = settings->target.user,
                     .owner = owner_of(grant.config(), principal)},
          .max_sandboxes = principal.policy->max_sandboxes,
          .postgres_version = version_in(arguments),
          .source = {.profile = source,
                     .pinned = grant.pinned(),
                     .lock_timeout = principal.policy->lock_timeout,
                     .with_data = member(arguments, "data") == true,
                     .excluded_tables = survey.excluded_tables},
          .survey = std::move(survey)};
}

Envelope announce(const Clone& clone, bool with_data, bool hides_rows) {
  const Sandbox& sandbox = clone.record.sandbox;
  Envelope envelope{
      .summary = fmt::format(
          "Copied {} of {}. Pass profile \"{}\" to work on the copy, which is dropped at {}.",
          with_data ? "the schema and data" : "the schema, but no data,", sandbox.source,
          sandbox.name, clone.record.expires_at()),
      .handles = {{"describe_schema", {{"profile", sandbox.name}}}},
      .result = {{"state", "done"},
                 {"profile", sandbox.name},
                 {"sandbox_of", sandbox.source},
                 {"access", to_string(Access::kSchema)},
                 {"data", with_data},
                 {"dump_bytes", clone.dump_size.value},
                 {"postgres_version", clone.major_version},
                 {"expires_at", clone.record.expires_at()}}};
  if (with_data && hides_rows) {
    envelope.warnings.push_back(
        {"row_security", "The copy has only the rows that row-level security shows you."});
  }
  if (!clone.has_source_locale) {
    envelope.warnings.push_back(
        {"locale_differs", "The target lacks the source's locale, so text may sort differently."});
  }
  return envelope;
}

// Calls back if the proxy ends the session: for an operator, or because its principal has lost its
// rights. The server may end it for being idle, which is no reason to give up.
Task watch_for_eviction(Connection& connection, std::optional<Error>& cause,
                        net::Callback on_eviction) {
  cause = co_await connection.exchange(std::string(), nullptr);
  if (cause && cause->message.starts_with("pgtether: ") &&
      member(cause->details, "sqlstate") != "08006") {
    on_eviction();
  }
}

// The session stands for the programs' connections, which the proxy does not see.
Async<Result<Clone>> clone_while_session_lasts(Keeper& keeper, net::Loop& loop,
                                               Connection& connection, Plan plan) {
  net::Wakeup evicted;
  std::optional<Error> cause;
  const Task watcher = watch_for_eviction(connection, cause,
                                          [&loop, wake = evicted.callback()] { loop.post(wake); });
  std::optional<Result<Clone>> result =
      co_await net::unless(evicted, keeper.clone(std::move(plan)));
  if (result) co_return *std::move(result);
  Error error = Error::of(Code::kQueryCanceled, cause->message);
  error.hint = "Nothing is kept. Ask the user before cloning again.";
  error.retryable = false;
  co_return error;
}

Async<Envelope> run_clone(Keeper& keeper, Connections& connections, Operation& operation,
                          Json arguments) {
  const auto fail = [&](Error error) {
    operation.outcome.error = error;
    return Envelope::failure(std::move(error));
  };
  const net::Grant& grant = operation.order.grant;
  Connection connection(connections, grant);
  const std::vector<std::string> exclusions = names_in(arguments, "exclude_tables");
  Result<Survey> survey = co_await survey_source(connection, exclusions, operation.outcome);
  if (auto* error = std::get_if<Error>(&survey)) co_return fail(std::move(*error));

  Plan plan = plan_for(grant, arguments, std::get<Survey>(std::move(survey)));
  const bool with_data = plan.source.with_data;
  const bool hides_rows = plan.survey.hides_rows;
  if (with_data && hides_rows) {
    if (std::optional<Error> error = check_pins_hold(grant)) co_return fail(*std::move(error));
  }
  Result<Clone> result = co_await clone_while_session_lasts(keeper, connections.worker().loop(),
                                                            connection, std::move(plan));
  if (auto* error = std::get_if<Error>(&result)) co_return fail(std::move(*error));

  const Clone& clone = std::get<Clone>(result);
  spdlog::info("made {} from profile {} for {}, until {}", clone.record.sandbox.name,
               net::printable(clone.record.sandbox.source), net::printable(grant.principal()->name),
               clone.record.expires_at());
  co_return announce(clone, with_data, hides_rows);
}

Async<Envelope> clone_database(Call& call) {
  if (std::optional<Error> error = check_lists(call)) co_return Envelope::failure(*error);
  Statement digested{.sql = "clone_database", .parameters = Json::array({call.arguments})};
  auto ordered = call.order(purpose::catalog, std::move(digested));
  if (auto* error = std::get_if<Error>(&ordered)) co_return Envelope::failure(std::move(*error));
  auto& order = std::get<Order>(ordered);
  if (order.grant.config().sandboxes->entered) {
    co_return Envelope::failure(
        Error::of(Fault::kInvalidArgument, "a sandbox cannot be cloned; clone its source"));
  }
  order.job = [&keeper = call.service.sandboxes, arguments = call.arguments](
                  Connections& connections, Operation& operation) {
    return run_clone(keeper, connections, operation, arguments);
  };
  co_return co_await call.perform(std::move(order));
}

Async<Envelope> delete_database(Call& call) {
  const std::string name(call.text("profile"));
  const std::optional<Error> error = co_await call.service.sandboxes.drop(call.identity, name);
  if (error) co_return Envelope::failure(*error);
  co_return Envelope{.summary = fmt::format("{} is dropped.", name),
                     .result = {{"state", "deleted"}, {"profile", name}}};
}

Envelope offers_of(Target& target) {
  Json allowed = Json::array();
  Json withheld = Json::array();
  for (const Offer& offer : target.extensions()) {
    if (offer.is_allowed) {
      allowed.push_back({{"name", offer.name}, {"version", offer.version}});
    } else {
      withheld.push_back(offer.name);
    }
  }
  return {.summary = fmt::format("Sandboxes run PostgreSQL {} and can have {} extensions.",
                                 target.major_version(), allowed.size()),
          .result = {{"postgres_version", target.major_version()},
                     {"extensions", allowed},
                     {"not_allowed", withheld}}};
}

Async<Envelope> list_extensions(Call& call) {
  const std::shared_ptr<const Sandboxes> settings = call.identity.config().sandboxes;
  auto asking = call.service.sandboxes.visit(
      *settings, [settings, version = version_in(call.arguments)](const Patience& patience) {
        Target target(*settings, patience, version);
        return offers_of(target);
      });
  Result<Envelope> answer = co_await asking;
  if (auto* error = std::get_if<Error>(&answer)) co_return Envelope::failure(std::move(*error));
  co_return std::get<Envelope>(std::move(answer));
}

Parameter version_parameter() {
  return {"postgres_version", Type::kCount, "Fail unless sandboxes run this major version."};
}

}  // namespace

Async<Envelope> run_with_sandboxes(const Tool& tool, Call& call) {
  const std::string_view profile = tool.uses_profile ? call.text("profile") : "";
  std::optional<Error> error = co_await call.service.sandboxes.look_up(call.identity, profile);
  if (error) co_return Envelope::failure(*std::move(error));
  co_return co_await tool.run(call);
}

void add_tools(const Identity& identity, std::vector<Tool>& tools) {
  if (!may_have_sandboxes(identity.config(), identity.policy()) || identity.profiles().empty()) {
    return;
  }
  tools.push_back(
      {.name = "clone_database",
       .description = "Copy a profile into a throwaway sandbox, where you may change tables and "
                      "data, as to try a migration. The reply names it as a new profile.",
       .parameters = {{"data", Type::kFlag, "Copy the rows too, not only the schema."},
                      {"exclude_tables", Type::kList, "Tables to leave out; * is a wildcard."},
                      {"extensions", Type::kList, "Further extensions to install."},
                      {"exclude_extensions", Type::kList, "Extensions to leave out."},
                      version_parameter(),
                      {"async", Type::kFlag, "Answer at once; wait with get_results."}},
       .run = clone_database,
       .read_only = false});
  tools.push_back({.name = "delete_database",
                   .description = "Drop one of your sandboxes. It can drop nothing else.",
                   .parameters = {{"profile", Type::kText, "From clone_database.", true}},
                   .run = delete_database,
                   .read_only = false,
                   .uses_profile = false});
  tools.push_back({.name = "list_extensions",
                   .description = "List the extensions that a sandbox can have.",
                   .parameters = {version_parameter()},
                   .run = list_extensions,
                   .uses_profile = false});
}

}  // namespace pgtether::mcp::sandboxes
