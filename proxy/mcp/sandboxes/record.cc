#include "proxy/mcp/sandboxes/record.h"

#include <absl/strings/escaping.h>
#include <absl/time/time.h>

#include "protocol/passwords.h"
#include "proxy/mcp/json.h"
#include "proxy/net/random.h"
#include "rules/digest.h"

namespace pgtether::mcp::sandboxes {
namespace {

constexpr std::string_view kFormatKey = "pgtether_sandbox_format";
constexpr int kFormat = 1;
constexpr std::string_view kNamePrefix = "sandbox_";
constexpr std::size_t kNameBytes = 8;

}  // namespace

std::optional<Record> Record::parse(std::string_view role, std::string_view comment) {
  const Json json = parse_json(comment).value_or(Json());
  const auto text = [&](std::string_view key) { return std::string(text_of(member(json, key))); };
  const Json& oid = member(json, "database");
  const Json& seconds = member(json, "expires");
  if (member(json, kFormatKey) != kFormat || !is_sandbox_name(role) || text("name") != role ||
      !(oid.is_null() || oid.is_number_unsigned()) || !seconds.is_number_unsigned()) {
    return std::nullopt;
  }
  return Record{
      .sandbox = {.name = text("name"), .source = text("source"), .clearance = text("clearance")},
      .admin = text("admin"),
      .owner = text("owner"),
      .database = oid.is_null() ? std::nullopt : std::optional(oid.get<std::uint64_t>()),
      .expires = std::chrono::sys_seconds(std::chrono::seconds(seconds.get<std::uint32_t>()))};
}

std::string Record::to_comment() const {
  return dump({{kFormatKey, kFormat},
               {"name", sandbox.name},
               {"source", sandbox.source},
               {"clearance", sandbox.clearance},
               {"admin", admin},
               {"owner", owner},
               {"database", database ? Json(*database) : Json()},
               {"expires", expires.time_since_epoch().count()}});
}

std::string Record::expires_at() const {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(expires), absl::UTCTimeZone());
}

std::string new_name() {
  return std::string(kNamePrefix) + absl::BytesToHexString(net::random_bytes(kNameBytes));
}

// Such a name needs no quotes in SQL.
bool is_sandbox_name(std::string_view name) {
  return name.starts_with(kNamePrefix) && name.size() == kNamePrefix.size() + (2 * kNameBytes) &&
         name.find_first_not_of("0123456789abcdef", kNamePrefix.size()) == std::string_view::npos;
}

// A digest, so that one tenant's sandbox does not show who the others are.
std::string owner_of(const Config& config, const Principal& principal) {
  return short_digest(config.environment + '\0' + principal.name);
}

std::string password_for(const Sandboxes& settings, std::string_view name) {
  static const std::string kOwnKey = net::random_bytes(32);
  const std::string& key = settings.target.password.empty() ? kOwnKey : settings.target.password;
  return absl::BytesToHexString(protocol::hmac_sha256(key, name));
}

}  // namespace pgtether::mcp::sandboxes
