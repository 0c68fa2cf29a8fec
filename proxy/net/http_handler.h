#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proxy/session/task.h"

namespace pgtether::net {

class HttpExchange;

struct HttpResponse {
  int status = 200;
  std::string content_type;
  std::string body;
  // Never a client's text.
  std::vector<std::pair<std::string, std::string>> headers;
};

// A response whose body is one line of plain text.
HttpResponse http_error(int status, std::string_view message);

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  virtual session::Async<HttpResponse> handle(HttpExchange& exchange) = 0;
};

}  // namespace pgtether::net
