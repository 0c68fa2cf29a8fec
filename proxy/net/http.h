#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/net/http_handler.h"
#include "proxy/net/http_parser.h"
#include "proxy/net/peer.h"
#include "proxy/net/worker.h"

namespace pgtether::net {

// One request, from the end of its head until it has been answered.
class HttpExchange {
 public:
  HttpExchange(Worker& worker, Peer& client, const Caller& caller)
      : worker_(worker), client_(client), caller_(caller) {}

  [[nodiscard]] const HttpRequest& request() const { return request_; }
  [[nodiscard]] const Caller& caller() const { return caller_; }

  // The refusal for a request that came without the TLS that is required, or that a web page could
  // have sent from another site or through a rebound DNS name.
  [[nodiscard]] std::optional<HttpResponse> check_provenance() const;
  // The credentials of `Authorization: Bearer`, or empty.
  [[nodiscard]] std::string_view bearer_token() const;
  // Puts the body in request(), or gives the refusal.
  Async<std::optional<HttpResponse>> read_body(Bytes max_size);

  // After the body: calls back if the client hangs up, for as long as the task is kept.
  Task watch_for_hangup(Callback on_hangup);
  // Sends part of the body ahead of the handler's response, of which only the body then counts.
  // It is dropped if the client is far behind.
  void stream(std::string_view content_type, std::string_view piece);
  [[nodiscard]] bool streaming() const { return streaming_; }

  // For the connection. Each takes a limited time.
  Async<absl::Status> read_head();
  // False if the connection has served its last request.
  Async<bool> respond(HttpResponse response);

 private:
  Async<absl::Status> read_until(bool (HttpParser::*enough)() const);

  Worker& worker_;
  Peer& client_;
  const Caller& caller_;
  HttpRequest request_;
  HttpParser parser_{request_};
  session::Outbox output_;
  bool streaming_ = false;
};

// The whole life of an HTTP connection. With a certificate configured, it may use TLS.
Task serve_http_client(Worker& worker, Descriptor connection, HttpHandler& handler);

}  // namespace pgtether::net
