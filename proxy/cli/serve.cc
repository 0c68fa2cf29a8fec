#include "proxy/cli/commands.h"
#include "proxy/cli/running.h"
#include "proxy/mcp/transports.h"

namespace pgtether::cli {

int serve(const Request& request) {
  return run_until_signal([&] { return load_with_upstream(request.sources); },
                          {.make_http_handler = mcp::make_http_endpoint});
}

}  // namespace pgtether::cli
