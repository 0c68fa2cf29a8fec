#include "proxy/net/profile_query.h"

#include <utility>

#include "protocol/frontend.h"
#include "proxy/net/upstream_login.h"

namespace pgtether::net {

Async<absl::Status> run_profile_query(Loop& loop, Route& route, Backend backend,
                                      std::string database, std::string sql,
                                      session::InternalRows& rows) {
  const protocol::Startup startup{
      .user = route.profile.user,
      .database = std::move(database),
      .parameters = {{"application_name", "pgtether"},
                     {"search_path", "pg_catalog"},
                     {"default_transaction_read_only", "on"},
                     {"default_transaction_isolation", "read committed"},
                     {"statement_timeout", "10s"}}};
  UpstreamLogin login(loop, route, startup, session::Negotiation(startup));
  login.link.backend.address = backend.address;
  const Refusal refusal = co_await login.run();
  if (refusal) co_return absl::UnavailableError(std::string(refusal->message()));

  Peer& server = login.link.peer;
  std::string request = protocol::frontend::query(sql) + protocol::frontend::terminate();
  const absl::Status sent = co_await server.send(std::move(request));
  if (!sent.ok()) co_return sent;
  while (true) {
    const auto reply = co_await server.next_message();
    if (!reply.ok() || reply->type() == protocol::backend::kReadyForQuery) co_return reply.status();
    if (reply->type() == protocol::backend::kErrorResponse) {
      co_return absl::InternalError(
          std::string(protocol::Diagnostic::decode(reply->body()).message()));
    }
    if (reply->type() == protocol::backend::kDataRow)
      rows.push_back(protocol::backend::copy_values(reply->body()));
  }
}

}  // namespace pgtether::net
