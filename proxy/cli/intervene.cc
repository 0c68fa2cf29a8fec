// kill, pause and resume.

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "proxy/cli/admin_client.h"
#include "proxy/cli/table.h"
#include "proxy/observe/fields.h"

namespace pgtether::cli {
namespace {

int intervene(const Request& request, const std::string& action, std::string_view choices) {
  observe::Fields target;
  target.text("statement", request.statement)
      .text("session", request.session)
      .text("principal", request.principal);
  if (request.all) target.json("all", "true");
  if (target.members().empty()) {
    say(fmt::format("{} needs {}", action, choices));
    return kExitUsage;
  }
  return call_proxy(request, action, '{' + target.members().substr(1) + '}',
                    [](const std::string& answer) {
                      return one_line(answer.substr(0, answer.rfind('\n'))) + '\n';
                    });
}

}  // namespace

int kill_work(const Request& request) {
  return intervene(request, "kill", "--statement ID, --session ID or --principal NAME");
}

int pause_work(const Request& request) {
  return intervene(request, "pause", "--principal NAME or --all");
}

int resume_work(const Request& request) {
  return intervene(request, "resume", "--principal NAME or --all");
}

}  // namespace pgtether::cli
