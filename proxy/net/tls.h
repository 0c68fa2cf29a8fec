#pragma once

#include <absl/status/statusor.h>
#include <openssl/types.h>

#include <memory>
#include <string>

#include "config/config.h"

namespace pgtether::net {

struct FreeTls {
  void operator()(SSL* connection) const;
  void operator()(SSL_CTX* context) const;
};

using TlsConnection = std::unique_ptr<SSL, FreeTls>;

// Certificates and rules for one side of TLS, read from their files once. Any thread may use it.
class TlsContext {
 public:
  static absl::StatusOr<TlsContext> towards_clients(const ListenerTls& tls);
  static absl::StatusOr<TlsContext> towards_server(const Profile& profile);

  // The same certificates and rules, for clients of another protocol.
  [[nodiscard]] TlsContext without_alpn() const;

  // Null only if memory has run out.
  [[nodiscard]] TlsConnection new_connection() const;

 private:
  std::unique_ptr<SSL_CTX, FreeTls> context_;
  std::string server_name_;
  bool uses_alpn_ = true;
};

bool uses_certificates(const UpstreamTls& tls);

// Why the last call on `connection` failed, in OpenSSL's words.
std::string tls_failure(const SSL* connection);

// The hash of the server's certificate for SCRAM (RFC 5929), or empty if its kind has none.
std::string channel_binding(const SSL& connection);

// Whether both sides have agreed by ALPN to speak PostgreSQL's protocol.
bool agreed_on_postgresql(const SSL& connection);

}  // namespace pgtether::net
