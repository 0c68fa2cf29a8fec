#include "proxy/mcp/sandboxes/clone.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "config/wording.h"
#include "proxy/mcp/sandboxes/target.h"
#include "proxy/net/log.h"

namespace pgtether::mcp::sandboxes {
namespace {

// Since then `public` belongs to the database's owner, and is no longer open to all.
constexpr int kFirstWithClosedPublic = 15;
constexpr Duration kTimeToDiscard = std::chrono::seconds(30);

Failure invalid_extensions(std::string message) {
  Error error = Error::of(Fault::kInvalidExtensions, std::move(message));
  error.handles.push_back({"list_extensions"});
  return {Side::kTarget, std::move(error)};
}

void check_fits(const Survey& survey, int target_version, const std::vector<Offer>& offers) {
  if (survey.major_version > target_version) {
    throw Failure(Side::kTarget, Fault::kRestoreIncompatible,
                  fmt::format("it runs PostgreSQL {}, which cannot restore a dump of {}",
                              target_version, survey.major_version));
  }
  std::vector<std::string> faults;
  for (const Extension& extension : survey.extensions) {
    const auto offer = std::ranges::find(offers, extension.name, &Offer::name);
    if (offer != offers.end() && offer->is_allowed) continue;
    faults.push_back(config::quote(extension.name) +
                     (offer == offers.end()
                          ? " is not installed there"
                          : " needs a superuser, and sandboxes.extensions does not list it"));
  }
  if (!faults.empty()) throw invalid_extensions(brief(fmt::to_string(fmt::join(faults, "; "))));
}

bool create_with_locale(Target& target, const std::string& name, const Settings& locale) {
  std::string options;
  for (const auto& [option, value] : locale) {
    if (option == "LOCALE_PROVIDER" && value == "libc" && target.major_version() < 15) continue;
    options += fmt::format(" {} {}", option, target.link().literal(value));
  }
  if (target.create_database(name, options)) return true;
  target.create_database(name, "");
  return false;
}

// The admin's only visit to the database, made before it holds any code that could turn on the
// admin. Returns the schemas that it has made.
std::vector<std::string> furnish(const Plan& plan, const std::vector<Offer>& offers,
                                 const Patience& patience) {
  const std::string& name = plan.record.sandbox.name;
  Profile inside = plan.settings->target;
  inside.database = name;
  Link link(inside, patience);
  link.run("SET search_path = public");
  if (link.major_version() >= kFirstWithClosedPublic) {
    link.run("ALTER SCHEMA public OWNER TO " + name);
  }

  std::vector<std::string> schemas;
  for (const Extension& extension : plan.survey.extensions) {
    const bool is_trusted = std::ranges::find(offers, extension.name, &Offer::name)->is_trusted;
    std::string sql = is_trusted ? fmt::format("SET LOCAL ROLE {};", name) : "";
    if (!extension.schema.empty() && !extension.schema.starts_with("pg_")) {
      sql += fmt::format("CREATE SCHEMA IF NOT EXISTS {} AUTHORIZATION {};",
                         link.identifier(extension.schema), name);
      schemas.push_back(extension.schema);
    }
    sql += "CREATE EXTENSION IF NOT EXISTS " + link.identifier(extension.name);
    if (!extension.schema.empty()) sql += " SCHEMA " + link.identifier(extension.schema);
    try {
      link.run(sql);
    } catch (const Failure& failure) {
      if (!failure.error.details.contains("sqlstate")) throw;
      Failure invalid = invalid_extensions("");
      invalid.error.message = failure.error.message;
      throw Failure(std::move(invalid));
    }
  }
  return schemas;
}

Clone copy(const Plan& plan, const Patience& patience, bool& needs_undoing) {
  const Sandboxes& settings = *plan.settings;
  Target target(settings, patience, plan.postgres_version);
  const std::vector<Offer> offers = target.extensions();
  check_fits(plan.survey, target.major_version(), offers);

  Clone clone{.record = plan.record, .major_version = target.major_version()};
  const Sandbox& sandbox = clone.record.sandbox;
  clone.record.expires = std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now() +
                                                                 settings.command_timeout);
  needs_undoing = true;
  target.reserve(clone.record, plan.max_sandboxes);

  const Archive archive(settings, clone.major_version, plan.source, patience);
  clone.dump_size = archive.size();
  clone.has_source_locale = create_with_locale(target, sandbox.name, plan.survey.locale);
  archive.restore(profile_of(settings, sandbox), furnish(plan, offers, patience));
  target.declare_ready(clone.record);
  return clone;
}

}  // namespace

Clone make_clone(const Plan& plan, const Patience& patience) {
  bool needs_undoing = false;
  try {
    return copy(plan, patience, needs_undoing);
  } catch (const Failure&) {
    if (needs_undoing) discard(*plan.settings, plan.record.sandbox.name);
    throw;
  }
}

void discard(const Sandboxes& settings, const std::string& name) {
  try {
    const Patience patience(kTimeToDiscard);
    Target(settings, patience).drop(name);
  } catch (const Failure& failure) {
    spdlog::warn("cannot drop {} yet: {}", name, net::printable(failure.what()));
  }
}

}  // namespace pgtether::mcp::sandboxes
