// doctor, for a person at a terminal.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "proxy/mcp/tools.h"
#include "proxy/mcp/transports.h"
#include "proxy/net/log.h"

namespace pgtether::mcp {
namespace {

std::string pairs_in(const Json& object) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : object.items()) {
    pairs.push_back(name + ' ' + (value.is_string() ? std::string(text_of(value)) : dump(value)));
  }
  return fmt::to_string(fmt::join(pairs, ", "));
}

std::string render(const Envelope& envelope) {
  std::string text;
  const auto line = [&](std::string_view status, std::string_view name, std::string_view detail) {
    text += fmt::format("{:<8} {:<14} {}\n", status, name, net::printable(detail));
  };
  for (const Json& check : member(envelope.result, "checks")) {
    line(text_of(check["status"]), text_of(check["name"]), text_of(check["detail"]));
  }
  line("", "policy", pairs_in(member(envelope.result, "budgets")));
  for (const Json& quota : member(envelope.result, "quotas")) {
    line("", "quota",
         fmt::format("{} left of each {}; resets in {} s", pairs_in(quota["left"]),
                     text_of(quota["per"]), dump(quota["resets_in_s"])));
  }
  if (const auto sql = text_of(member(envelope.result, "least_privilege_sql")); !sql.empty()) {
    text += fmt::format("\nA role with only the grants that this access level needs:\n\n{}", sql);
  }
  return text;
}

}  // namespace

Task run_doctor(net::Worker& worker, bool as_json, std::function<void(std::string, bool)> on_end) {
  Service service(worker);
  const Identity identity = Identity::only(worker.runtime());
  const Tool doctor = doctor_tool();
  const std::vector<const Profile*> profiles = identity.profiles();
  std::string report =
      profiles.empty() ? "The principal has expired, or may use no profile.\n" : "";
  bool works = !profiles.empty();
  for (const Profile* profile : profiles) {
    Call call{service, identity, {{"profile", profile->name}}};
    const Envelope envelope = co_await invoke(doctor, call);
    if (!as_json && !report.empty()) report += '\n';
    if (as_json) envelope.append_to(report);
    report += as_json ? "\n" : render(envelope);
    works = works && !envelope.error;
  }
  on_end(std::move(report), works);
  // Sessions that are still ending need `service`.
  co_await std::suspend_always();
}

}  // namespace pgtether::mcp
