#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/passwords.h"

// Both sides of SCRAM-SHA-256 (RFC 5802 and 7677), with tls-server-end-point channel binding.
// `binding` is the hash of the server's certificate, and empty without TLS. A step that returns
// nothing has met a message that is malformed or does not prove what it should.
namespace pgtether::protocol {

inline constexpr std::string_view kScram = "SCRAM-SHA-256";
inline constexpr std::string_view kScramPlus = "SCRAM-SHA-256-PLUS";

// Beyond this, a server could keep the proxy busy with a number of its choosing.
inline constexpr std::uint32_t kMaxScramIterations = 1'000'000;

class ScramServer {
 public:
  ScramServer(ScramVerifier verifier, std::string nonce, std::string binding)
      : verifier_(std::move(verifier)), nonce_(std::move(nonce)), binding_(std::move(binding)) {}

  std::optional<std::string> challenge(std::string_view mechanism, std::string_view client_first);
  std::optional<std::string> confirm(std::string_view client_final);

 private:
  ScramVerifier verifier_;
  std::string nonce_;
  std::string binding_;
  std::string expected_binding_;
  std::string transcript_;
};

class ScramClient {
 public:
  ScramClient(std::string nonce, std::string_view binding, bool server_offers_binding);

  [[nodiscard]] std::string_view mechanism() const { return binds_ ? kScramPlus : kScram; }
  [[nodiscard]] const std::string& first() const { return first_; }
  std::optional<ScramSalt> read_challenge(std::string_view server_first);
  std::string prove(const ScramKeys& keys);
  [[nodiscard]] bool verify(std::string_view server_final) const;

 private:
  bool binds_;
  std::string nonce_;
  std::string first_;
  std::string binding_;
  std::string transcript_;
  std::string server_signature_;
};

}  // namespace pgtether::protocol
