#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "proxy/net/http_handler.h"
#include "proxy/net/survey.h"

namespace pgtether::net {

// Answers on the `http` address: the probes, the metrics, the status page and /admin/. It hands
// /mcp to `mcp`.
std::unique_ptr<HttpHandler> make_router(Worker& home, Workers workers,
                                         std::unique_ptr<HttpHandler> mcp);

HttpResponse plain_text(std::string_view line);
HttpResponse wrong_method(const std::string& allowed);

}  // namespace pgtether::net
