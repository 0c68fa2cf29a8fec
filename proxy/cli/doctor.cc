#include <spdlog/spdlog.h>

#include <cstdio>
#include <future>
#include <utility>

#include "proxy/cli/commands.h"
#include "proxy/mcp/transports.h"

namespace pgtether::cli {

int doctor(const Request& request) {
  auto config = load_for_one_principal(request);
  if (!config.ok()) return fail(config.status(), kExitUsage);
  // The report says it all.
  spdlog::set_level(spdlog::level::off);
  std::promise<std::pair<std::string, bool>> ended;
  const auto server = net::Server::start(*std::move(config), {});
  if (!server.ok()) return fail(server.status(), kExitFailure);

  (*server)->spawn([&](net::Worker& worker) {
    return mcp::run_doctor(worker, request.json, [&](std::string report, bool works) {
      ended.set_value({std::move(report), works});
    });
  });
  const auto [report, works] = ended.get_future().get();
  (*server)->stop(Duration::zero());
  std::fputs(report.c_str(), stdout);
  return works ? 0 : kExitFailure;
}

}  // namespace pgtether::cli
