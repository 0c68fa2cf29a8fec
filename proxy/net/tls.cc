#include "proxy/net/tls.h"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <system_error>

#include "config/address.h"

namespace pgtether::net {
namespace {

// ALPN's list of names, each after its length.
constexpr auto kProtocols =
    std::to_array<unsigned char>({10, 'p', 'o', 's', 't', 'g', 'r', 'e', 's', 'q', 'l'});

// The oldest entry is the cause, and the later ones only say who passed it on.
std::string take_error() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::system_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

absl::Status cannot_load(std::string_view what, const std::string& path) {
  return absl::InvalidArgumentError(
      fmt::format("cannot load {} from {}: {}", what, path, take_error()));
}

SSL_CTX* new_context(const SSL_METHOD* method) {
  SSL_CTX* context = SSL_CTX_new(method);
  if (context == nullptr) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // Like PostgreSQL, neither renegotiate nor resume. The protocol's own framing shows truncation.
  SSL_CTX_set_options(context,
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);
  // An encrypted key fails, where the default would ask at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  return context;
}

absl::Status load_identity(SSL_CTX* context, const std::string& cert, const std::string& key) {
  if (SSL_CTX_use_certificate_chain_file(context, cert.c_str()) != 1) {
    return cannot_load("a certificate", cert);
  }
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return cannot_load("the certificate's unencrypted private key", key);
  }
  return absl::OkStatus();
}

bool speaks_postgresql(const SSL* connection) { return SSL_get_app_data(connection) != nullptr; }

// The admin commands have no certificate but the proxy's own. The handshake goes on to prove that
// the client has its key.
int verify_client(X509_STORE_CTX* chain, void*) {
  const auto* connection = static_cast<const SSL*>(
      X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
  const bool is_own =
      !speaks_postgresql(connection) &&
      X509_cmp(X509_STORE_CTX_get0_cert(chain), SSL_get_certificate(connection)) == 0;
  return is_own || X509_verify_cert(chain) == 1 ? 1 : 0;
}

int select_protocol(SSL* connection, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned offered_size, void*) {
  if (!speaks_postgresql(connection)) return SSL_TLSEXT_ERR_NOACK;
  const int match =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, kProtocols.data(),
                            kProtocols.size(), offered, offered_size);
  return match == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// As in libpq, roots that are given are used, whatever the mode.
bool verifies_server(const UpstreamTls& tls) {
  return tls.mode >= SslMode::kVerifyCa || !tls.root_cert.empty();
}

absl::Status verify_server(SSL_CTX* context, const Profile& profile) {
  const std::string& roots = profile.tls.root_cert;
  if (roots.empty()) {
    return absl::InvalidArgumentError(
        "its sslmode verifies the server, so it needs sslrootcert: a file, or system");
  }
  const int loaded = roots == "system" ? SSL_CTX_set_default_verify_paths(context)
                                       : SSL_CTX_load_verify_file(context, roots.c_str());
  if (loaded != 1) return cannot_load("root certificates", roots);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (profile.tls.mode != SslMode::kVerifyFull) return absl::OkStatus();

  const std::string& host = profile.endpoint.host;
  X509_VERIFY_PARAM* rules = SSL_CTX_get0_param(context);
  X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const int named = parse_ip_address(host)
                        ? X509_VERIFY_PARAM_set1_ip_asc(rules, host.c_str())
                        : X509_VERIFY_PARAM_set1_host(rules, host.data(), host.size());
  return named == 1 ? absl::OkStatus() : absl::InvalidArgumentError("its host cannot be verified");
}

}  // namespace

void FreeTls::operator()(SSL* connection) const { SSL_free(connection); }

void FreeTls::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }

absl::StatusOr<TlsContext> TlsContext::towards_clients(const ListenerTls& tls) {
  TlsContext result;
  result.context_.reset(new_context(TLS_server_method()));
  SSL_CTX* context = result.context_.get();
  if (absl::Status status = load_identity(context, tls.cert, tls.key); !status.ok()) return status;
  SSL_CTX_set_alpn_select_cb(context, select_protocol, nullptr);
  if (tls.client_ca.empty()) return result;

  if (SSL_CTX_load_verify_file(context, tls.client_ca.c_str()) != 1) {
    return cannot_load("the clients' root certificates", tls.client_ca);
  }
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(tls.client_ca.c_str()));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_cert_verify_callback(context, verify_client, nullptr);
  return result;
}

absl::StatusOr<TlsContext> TlsContext::towards_server(const Profile& profile) {
  const UpstreamTls& tls = profile.tls;
  TlsContext result;
  result.context_.reset(new_context(TLS_client_method()));
  SSL_CTX* context = result.context_.get();
  SSL_CTX_set_alpn_protos(context, kProtocols.data(), kProtocols.size());
  if (tls.sni && !parse_ip_address(profile.endpoint.host)) {
    result.server_name_ = profile.endpoint.host;
  }
  absl::Status status;
  if (verifies_server(tls)) status = verify_server(context, profile);
  if (status.ok() && !tls.cert.empty()) status = load_identity(context, tls.cert, tls.key);
  if (!status.ok()) return status;
  return result;
}

TlsContext TlsContext::without_alpn() const {
  TlsContext result;
  SSL_CTX_up_ref(context_.get());
  result.context_.reset(context_.get());
  result.uses_alpn_ = false;
  return result;
}

TlsConnection TlsContext::new_connection() const {
  TlsConnection connection(SSL_new(context_.get()));
  if (!connection) return nullptr;
  if (SSL_is_server(connection.get()) == 1) {
    SSL_set_accept_state(connection.get());
    // Any pointer will do as a flag for speaks_postgresql().
    if (uses_alpn_) SSL_set_app_data(connection.get(), context_.get());
  } else {
    SSL_set_connect_state(connection.get());
    if (!server_name_.empty()) SSL_set_tlsext_host_name(connection.get(), server_name_.c_str());
  }
  return connection;
}

bool uses_certificates(const UpstreamTls& tls) { return verifies_server(tls) || !tls.cert.empty(); }

std::string tls_failure(const SSL* connection) {
  std::string failure = take_error();
  if (connection == nullptr || SSL_get_verify_mode(connection) == SSL_VERIFY_NONE) return failure;
  const auto verdict = SSL_get_verify_result(connection);
  return verdict == X509_V_OK
             ? failure
             : fmt::format("{}: {}", failure, X509_verify_cert_error_string(verdict));
}

std::string channel_binding(const SSL& connection) {
  X509* certificate = SSL_is_server(&connection) == 1 ? SSL_get_certificate(&connection)
                                                      : SSL_get0_peer_certificate(&connection);
  int algorithm = NID_undef;
  if (certificate == nullptr ||
      X509_get_signature_info(certificate, &algorithm, nullptr, nullptr, nullptr) != 1) {
    return {};
  }
  const bool weak = algorithm == NID_md5 || algorithm == NID_sha1;
  const EVP_MD* digest = weak ? EVP_sha256() : EVP_get_digestbynid(algorithm);
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  if (digest == nullptr || X509_digest(certificate, digest, hash.data(), &size) != 1) return {};
  return {hash.begin(), hash.begin() + size};
}

bool agreed_on_postgresql(const SSL& connection) {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(&connection, &name, &size);
  return size > 0;
}

}  // namespace pgtether::net
