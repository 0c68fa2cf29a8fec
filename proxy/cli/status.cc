#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "proxy/cli/admin_client.h"
#include "proxy/cli/table.h"

namespace pgtether::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string amount(const Json& value, std::string_view resource) {
  if (value.is_null()) return "-";
  if (resource == "bytes") return rough_size(value);
  return resource == "time_ms" ? rough_time(value) : value.dump();
}

std::string use_of(const Json& holder, const char* resource) {
  const Json& use = holder.at(resource);
  return amount(use.at("used"), resource) + '/' + amount(use.at("limit"), resource);
}

std::string sessions_table(const Json& sessions) {
  if (sessions.empty()) return "No sessions.\n";
  std::vector<TableRow> rows = {
      {"SESSION", "PRINCIPAL", "STATE", "STATEMENT", "TIME", "ROWS", "BYTES", "SQL"}};
  for (const Json& session : sessions) {
    TableRow& row = rows.emplace_back(
        TableRow{session.at("session"), session.at("principal"), session.at("state")});
    const Json& statement = session.at("statement");
    if (statement.is_null()) continue;
    row.insert(row.end(),
               {statement.at("trace_id"), use_of(statement, "time_ms"), use_of(statement, "rows"),
                use_of(statement, "bytes"), one_line(statement.at("sql").get<std::string>(), 80)});
  }
  return table(std::move(rows));
}

std::string quotas_left(const Json& quotas) {
  std::vector<std::string> parts;
  for (const Json& quota : quotas) {
    const std::string resource = quota.at("resource");
    parts.push_back(fmt::format("{} {} of {} per {}", resource.substr(0, resource.find('_')),
                                amount(quota.at("left"), resource),
                                amount(quota.at("limit"), resource),
                                quota.at("per").get<std::string>()));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string principals_table(const Json& principals) {
  if (principals.empty()) return "";
  std::vector<TableRow> rows = {
      {"PRINCIPAL", "POLICY", "STATE", "SESSIONS", "RUNNING", "QUOTAS LEFT"}};
  for (const Json& principal : principals) {
    rows.push_back({principal.at("name"), principal.at("policy"),
                    principal.at("paused") == true ? "paused" : "active",
                    use_of(principal, "sessions"), use_of(principal, "running"),
                    quotas_left(principal.at("quotas"))});
  }
  return '\n' + table(std::move(rows));
}

std::string trips_table(const Json& trips) {
  constexpr std::size_t kMostShown = 10;
  if (trips.empty()) return "";
  std::vector<TableRow> rows = {{"RECENT TRIP", "PRINCIPAL", "TIME", "TRACE"}};
  for (const Json& trip : trips) {
    if (rows.size() > kMostShown) break;
    rows.push_back(
        {trip.at("code").get<std::string>() + (trip.at("enforced") == true ? "" : " (observed)"),
         trip.at("principal"), trip.at("time"), trip.at("trace_id")});
  }
  return '\n' + table(std::move(rows));
}

std::string warnings(const Json& status) {
  std::string text = status.at("all_paused") == true ? "Everyone is paused.\n\n" : "";
  const Json& audit = status.at("audit");
  if (audit.is_null()) return text;
  if (audit.at("fault").is_string()) {
    text += fmt::format("Audit records are not reaching their file: {}.\n\n",
                        one_line(audit.at("fault").get<std::string>()));
  }
  if (audit.at("lost") != 0) text += "Audit records lost: " + audit.at("lost").dump() + ".\n\n";
  return text;
}

}  // namespace

int status(const Request& request) {
  return call_proxy(request, "status", "", [&](const std::string& answer) {
    const Json json = Json::parse(answer);
    if (request.json) return json.dump(-1, ' ', /*ensure_ascii=*/true) + '\n';
    return warnings(json) + sessions_table(json.at("sessions")) +
           principals_table(json.at("principals")) + trips_table(json.at("trips"));
  });
}

}  // namespace pgtether::cli
