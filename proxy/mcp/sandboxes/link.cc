#include "proxy/mcp/sandboxes/link.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <openssl/x509.h>
#include <poll.h>

#include <chrono>
#include <optional>
#include <utility>

#include "config/connection_string.h"
#include "config/profile.h"
#include "config/shared_library.h"

namespace pgtether::mcp::sandboxes {
namespace {

using Reply = std::unique_ptr<PGresult, decltype(&PQclear)>;

std::string keyword(std::string_view name, std::string_view value) {
  return fmt::format("{}='{}' ", name, config::escape_keyword_value(value));
}

Error error_in(const PGresult& reply) {
  const auto field = [&](int code, const char* otherwise) {
    const char* text = LIBPQ(PQresultErrorField)(&reply, code);
    return std::string(text != nullptr ? text : otherwise);
  };
  return Error::of(protocol::Diagnostic::fatal(
                       field(PG_DIAG_SQLSTATE, "08006"),
                       field(PG_DIAG_MESSAGE_PRIMARY, "the connection to the server was lost")),
                   std::nullopt);
}

Link::Table table_in(const PGresult& reply) {
  Link::Table table;
  for (int row = 0; row < LIBPQ(PQntuples)(&reply); ++row) {
    std::vector<std::string>& values = table.emplace_back();
    for (int column = 0; column < LIBPQ(PQnfields)(&reply); ++column) {
      values.emplace_back(LIBPQ(PQgetvalue)(&reply, row, column));
    }
  }
  return table;
}

}  // namespace

// Even what is empty is spelt out, or libpq would take it from the environment.
std::string public_conninfo(const Profile& profile) {
  const Endpoint& endpoint = profile.endpoint;
  const std::string& socket = endpoint.socket_path;
  const UpstreamTls& tls = profile.tls;
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(profile.connect_timeout);
  return keyword("host", endpoint.is_unix() ? socket.substr(0, socket.rfind('/')) : endpoint.host) +
         keyword("hostaddr", "") +
         keyword("port", endpoint.is_unix() ? socket.substr(socket.rfind('.') + 1)
                                            : std::to_string(endpoint.port)) +
         keyword("user", profile.user) + keyword("dbname", profile.database) +
         keyword("connect_timeout", std::to_string(seconds.count())) +
         keyword("application_name", "pgtether sandboxes") + keyword("gssencmode", "disable") +
         keyword("sslmode", config::kSslModeNames.at(static_cast<std::size_t>(tls.mode))) +
         // libpq knows the word only from version 16.
         keyword("sslrootcert",
                 tls.root_cert == "system" ? X509_get_default_cert_file() : tls.root_cert) +
         keyword("sslcert", tls.cert) + keyword("sslkey", tls.key) +
         keyword("sslsni", tls.sni ? "1" : "0") +
         keyword("channel_binding", tls.require_channel_binding ? "require" : "prefer");
}

Link::Link(const Profile& profile, const Patience& patience)
    : patience_(patience),
      connection_(LIBPQ(PQconnectStart)(
                      (public_conninfo(profile) + keyword("password", profile.password) +
                       keyword("options", profile.options) + keyword("client_encoding", "UTF8"))
                          .c_str()),
                  LIBPQ(PQfinish)) {
  PGconn* connection = connection_.get();
  // This alone shows the SQLSTATE of a failed login.
  LIBPQ(PQsetErrorVerbosity)(connection, PQERRORS_VERBOSE);
  LIBPQ(PQsetNoticeProcessor)(connection, [](void*, const char*) {}, nullptr);

  const Instant deadline = net::now() + profile.connect_timeout;
  for (auto need = PGRES_POLLING_WRITING; need != PGRES_POLLING_OK;) {
    if (LIBPQ(PQstatus)(connection) == CONNECTION_BAD) fail_to_connect();
    if (net::now() > deadline) {
      throw Failure(Side::kTarget, Fault::kPostgresConnectionFailed,
                    "no answer in " + to_string(profile.connect_timeout));
    }
    if (is_ready_for(need == PGRES_POLLING_READING ? POLLIN : POLLOUT)) {
      need = LIBPQ(PQconnectPoll)(connection);
    }
  }
  run("SET search_path = pg_catalog");
}

void Link::fail_to_connect() const {
  const std::string text = LIBPQ(PQerrorMessage)(connection_.get());
  const bool refused =
      absl::StrContains(text, ":  28") || LIBPQ(PQconnectionNeedsPassword)(connection_.get()) != 0;
  throw Failure(Side::kTarget,
                refused ? Fault::kPostgresAuthFailed : Fault::kPostgresConnectionFailed,
                brief(text.substr(0, text.find('\n'))));
}

bool Link::is_ready_for(short events) {
  patience_.check(Side::kTarget, "the server");
  pollfd socket{.fd = LIBPQ(PQsocket)(connection_.get()), .events = events};
  return poll(&socket, 1, static_cast<int>(Patience::kGlance.count())) > 0;
}

Link::Table Link::run(const std::string& sql) {
  PGconn* connection = connection_.get();
  if (LIBPQ(PQsendQuery)(connection, sql.c_str()) == 0) fail_to_connect();
  Table table;
  std::optional<Error> error;
  while (true) {
    while (LIBPQ(PQisBusy)(connection) != 0) {
      if (is_ready_for(POLLIN) && LIBPQ(PQconsumeInput)(connection) == 0) fail_to_connect();
    }
    const Reply reply(LIBPQ(PQgetResult)(connection), LIBPQ(PQclear));
    if (!reply) break;
    if (LIBPQ(PQresultStatus)(reply.get()) == PGRES_FATAL_ERROR) error = error_in(*reply);
    table = table_in(*reply);
  }
  if (error) throw Failure(Side::kTarget, *std::move(error));
  return table;
}

std::string Link::take(char* text) const {
  if (text == nullptr) {
    throw Failure(Side::kTarget, Fault::kInvalidArgument, LIBPQ(PQerrorMessage)(connection_.get()));
  }
  return std::unique_ptr<char, decltype(&PQfreemem)>(text, LIBPQ(PQfreemem)).get();
}

std::string Link::literal(std::string_view text) const {
  return take(LIBPQ(PQescapeLiteral)(connection_.get(), text.data(), text.size()));
}

std::string Link::identifier(std::string_view text) const {
  return take(LIBPQ(PQescapeIdentifier)(connection_.get(), text.data(), text.size()));
}

std::string Link::verifier(const std::string& password) const {
  return literal(
      take(LIBPQ(PQencryptPasswordConn)(connection_.get(), password.c_str(), "", "scram-sha-256")));
}

int Link::major_version() const { return LIBPQ(PQserverVersion)(connection_.get()) / 10'000; }

}  // namespace pgtether::mcp::sandboxes
