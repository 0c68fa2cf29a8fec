#include "proxy/net/router.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "proxy/net/admin.h"
#include "proxy/net/http.h"
#include "proxy/net/witness.h"
#include "proxy/observe/audit_log.h"
#include "proxy/observe/status_page.h"

namespace pgtether::net {
namespace {

class Router final : public HttpHandler {
 public:
  Router(Worker& home, Workers workers, std::unique_ptr<HttpHandler> mcp)
      : home_(home), workers_(std::move(workers)), mcp_(std::move(mcp)) {}

  Async<HttpResponse> handle(HttpExchange& exchange) override {
    const HttpRequest& request = exchange.request();
    const std::string& path = request.path;
    if (path == "/mcp") co_return co_await serve_mcp(exchange);
    // A probe tells nothing, and its sender can seldom choose a Host or use TLS.
    const bool is_probe = path == "/healthz" || path == "/readyz";
    if (auto refusal = exchange.check_provenance(); refusal && !is_probe) {
      co_return *std::move(refusal);
    }
    if (path.starts_with("/admin/")) co_return co_await administer(home_, workers_, exchange);
    if (!is_probe && path != "/metrics" && path != "/") {
      co_return http_error(404, "MCP is at /mcp, metrics at /metrics and the status page at /");
    }
    if (request.method != "GET" && request.method != "HEAD") co_return wrong_method("GET");
    if (path == "/metrics") co_return co_await metrics();
    if (path == "/") co_return page();
    co_return path == "/readyz" ? readiness() : plain_text("ok");
  }

 private:
  Async<HttpResponse> serve_mcp(HttpExchange& exchange) {
    HttpResponse response = co_await mcp_->handle(exchange);
    if (response.status == 401 && !exchange.bearer_token().empty()) {
      record_login(home_, exchange.caller(), nullptr,
                   protocol::Diagnostic::fatal("28P01", "the bearer token was refused"));
    }
    co_return response;
  }

  Async<HttpResponse> metrics() {
    const Survey survey = co_await take_survey(home_, workers_, Depth::kCounts);
    const auto& audit = home_.commons().audit;
    const observe::AuditHealth health = audit ? audit->health() : observe::AuditHealth();
    co_return HttpResponse{200, "text/plain; version=0.0.4; charset=utf-8",
                           observe::exposition(survey.metrics, audit ? &health : nullptr)};
  }

  [[nodiscard]] HttpResponse readiness() const {
    if (home_.phase() != Worker::Phase::kServing) return http_error(503, "stopping");
    const auto& audit = home_.commons().audit;
    if (audit && !audit->health().fault.empty()) {
      return http_error(503, "audit records are not reaching their file");
    }
    return plain_text("ok");
  }

  static HttpResponse page() {
    return {200,
            "text/html; charset=utf-8",
            std::string(observe::status_page()),
            {{"Content-Security-Policy", observe::status_page_security_policy()}}};
  }

  Worker& home_;
  Workers workers_;
  std::unique_ptr<HttpHandler> mcp_;
};

}  // namespace

std::unique_ptr<HttpHandler> make_router(Worker& home, Workers workers,
                                         std::unique_ptr<HttpHandler> mcp) {
  return std::make_unique<Router>(home, std::move(workers), std::move(mcp));
}

HttpResponse plain_text(std::string_view line) {
  return {200, "text/plain; charset=utf-8", fmt::format("{}\n", line)};
}

HttpResponse wrong_method(const std::string& allowed) {
  HttpResponse response = http_error(405, "use " + allowed);
  response.headers.emplace_back("Allow", allowed);
  return response;
}

}  // namespace pgtether::net
