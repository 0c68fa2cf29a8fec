#include "proxy/mcp/sandboxes/target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "config/principals.h"
#include "proxy/net/log.h"

namespace pgtether::mcp::sandboxes {
namespace {

// For DROP DATABASE … WITH (FORCE), and trusted extensions.
constexpr int kOldestTarget = 13;

// Advisory locks keep replicas out of each other's way. `subject` needs no quoting.
std::string lock_call(std::string_view function, std::string_view subject) {
  return fmt::format("SELECT {}(hashtextextended('pgtether {}', 0))", function, subject);
}

}  // namespace

Target::Target(const Sandboxes& settings, const Patience& patience,
               std::optional<std::uint64_t> wanted)
    : settings_(settings), link_(settings.target, patience) {
  const auto mismatch = [&](std::string_view needed) {
    return Failure(Side::kTarget, Fault::kVersionMismatch,
                   fmt::format("it runs PostgreSQL {}, not {}", major_version(), needed));
  };
  if (wanted && std::cmp_not_equal(*wanted, major_version())) {
    throw mismatch(std::to_string(*wanted));
  }
  if (major_version() < kOldestTarget) throw mismatch(fmt::format("{} or later", kOldestTarget));
}

std::vector<Offer> Target::extensions() {
  std::vector<Offer> offers;
  for (const auto& row : link_.run(
           "SELECT name, version, trusted OR NOT superuser FROM pg_available_extension_versions "
           "JOIN pg_available_extensions USING (name) WHERE version = default_version ORDER BY "
           "1")) {
    const bool is_trusted = row[2] == "t";
    offers.push_back({row[0], row[1], is_trusted,
                      is_trusted || matches_any_pattern(settings_.extensions, row[0])});
  }
  return offers;
}

std::vector<Record> Target::records() {
  std::vector<Record> found;
  for (const auto& row : link_.run("SELECT rolname, shobj_description(oid, 'pg_authid') "
                                   "FROM pg_roles WHERE rolname LIKE 'sandbox%' ORDER BY oid")) {
    std::optional<Record> record = Record::parse(row[0], row[1]);
    if (!record || record->admin != settings_.target.user) continue;
    record->sandbox.password = password_for(settings_, row[0]);
    found.push_back(*std::move(record));
  }
  return found;
}

std::optional<Record> Target::find(const std::string& name) {
  for (Record& record : records()) {
    if (record.sandbox.name == name) return std::move(record);
  }
  return std::nullopt;
}

void Target::reserve(const Record& record, std::uint64_t most) {
  const std::string& name = record.sandbox.name;
  link_.run(lock_call("pg_advisory_lock", name));
  link_.run("BEGIN ISOLATION LEVEL READ COMMITTED; " +
            lock_call("pg_advisory_xact_lock", record.owner));

  std::vector<std::string> held;
  for (const Record& other : records()) {
    if (other.owner == record.owner && !other.has_expired()) held.push_back(other.sandbox.name);
  }
  if (held.size() >= most) {
    Error error = Error::of(Fault::kSandboxLimit, fmt::format("max_sandboxes ({}) is used up by {}",
                                                              most, fmt::join(held, ", ")));
    error.details["limit"] = most;
    throw Failure(Side::kTarget, std::move(error));
  }
  // The membership lets the admin hand things over to the role, and end its sessions.
  link_.run(fmt::format(
      "CREATE ROLE {0} LOGIN PASSWORD {1}; GRANT {0} TO CURRENT_USER; "
      "COMMENT ON ROLE {0} IS {2}; COMMIT",
      name, link_.verifier(record.sandbox.password), link_.literal(record.to_comment())));
}

// The admin stays its owner, so the role can neither rename it nor let others in.
bool Target::create_database(const std::string& name, const std::string& locale) {
  try {
    link_.run(fmt::format("CREATE DATABASE {} TEMPLATE template0 ALLOW_CONNECTIONS false {}", name,
                          locale));
  } catch (const Failure& failure) {
    const std::string_view sqlstate = text_of(member(failure.error.details, "sqlstate"));
    const bool about_locale = sqlstate == "42809" || sqlstate == "22023" || sqlstate == "0A000";
    if (locale.empty() || !about_locale) throw;
    return false;
  }
  link_.run(
      fmt::format("REVOKE ALL ON DATABASE {0} FROM PUBLIC; GRANT ALL ON DATABASE {0} TO {0}; "
                  "ALTER DATABASE {0} ALLOW_CONNECTIONS true",
                  name));
  return true;
}

void Target::declare_ready(Record& record) {
  const std::string& name = record.sandbox.name;
  const Link::Table oid =
      link_.run(fmt::format("SELECT oid FROM pg_database WHERE datname = '{}'", name));
  if (oid.empty()) throw Failure(Side::kTarget, Fault::kPostgresError, "the database has gone");
  record.database = std::stoull(oid[0][0]);
  record.expires =
      std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now() + settings_.ttl);
  link_.run(fmt::format("ALTER ROLE {0} VALID UNTIL '{1}'; COMMENT ON ROLE {0} IS {2}", name,
                        record.expires_at(), link_.literal(record.to_comment())));
  link_.run(lock_call("pg_advisory_unlock", name));
}

void Target::set_password(const Sandbox& sandbox) {
  link_.run(fmt::format("{}; ALTER ROLE {} PASSWORD {}",
                        lock_call("pg_advisory_xact_lock", sandbox.name), sandbox.name,
                        link_.verifier(sandbox.password)));
}

// The lock also waits out a CREATE DATABASE whose client has given up.
void Target::drop(const std::string& name) {
  if (!is_sandbox_name(name)) return;
  link_.run(lock_call("pg_advisory_lock", name));
  if (const std::optional<Record> record = find(name)) drop_locked(*record);
  link_.run(lock_call("pg_advisory_unlock", name));
}

// The only DROP DATABASE there is. A database that has merely come by the name stays.
void Target::drop_locked(const Record& record) {
  const std::string& name = record.sandbox.name;
  const Link::Table oid = link_.run(fmt::format(
      "SELECT oid FROM pg_database WHERE datname = '{}' AND pg_get_userbyid(datdba) = current_user",
      name));
  if (!oid.empty() && (!record.database || std::to_string(*record.database) == oid[0][0])) {
    link_.run(fmt::format("DROP DATABASE {} WITH (FORCE)", name));
  }
  link_.run("DROP ROLE " + name);
  spdlog::info("dropped {}", name);
}

std::vector<Record> Target::sweep() {
  const auto is_due = [](const Record& record) { return !record.database || record.has_expired(); };
  std::vector<Record> rest;
  for (Record& listed : records()) {
    if (!is_due(listed)) {
      rest.push_back(std::move(listed));
      continue;
    }
    const std::string& name = listed.sandbox.name;
    if (link_.run(lock_call("pg_try_advisory_lock", name))[0][0] != "t") continue;
    try {
      // It may have become ready since it was listed.
      if (const auto record = find(name); record && is_due(*record)) drop_locked(*record);
    } catch (const Failure& failure) {
      spdlog::warn("cannot drop {}: {}", name, net::printable(failure.what()));
    }
    link_.run(lock_call("pg_advisory_unlock", name));
  }
  return rest;
}

}  // namespace pgtether::mcp::sandboxes
