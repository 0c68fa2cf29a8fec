#pragma once

#include <absl/status/status.h>

#include "proxy/net/http_handler.h"
#include "proxy/net/survey.h"

namespace pgtether::net {

// Fails if a principal knows the admin token, by having it as its secret.
absl::Status check_admin_token(const Config& config);

// Answers a request under /admin/: status, kill, pause or resume.
Async<HttpResponse> administer(Worker& home, const Workers& workers, HttpExchange& exchange);

}  // namespace pgtether::net
