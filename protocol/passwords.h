#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What PostgreSQL derives from a password. Keys and digests are raw bytes.
namespace pgtether::protocol {

std::string sha256(std::string_view data);
std::string hmac_sha256(std::string_view key, std::string_view data);
// Takes the same time wherever the two differ.
bool same_secret(std::string_view a, std::string_view b);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

// The answer to AuthenticationMD5Password.
std::string md5_response(std::string_view user, std::string_view password, std::string_view salt);

struct ScramSalt {
  std::string salt;
  std::uint32_t iterations = 4096;

  friend bool operator==(const ScramSalt&, const ScramSalt&) = default;
};

// What a client needs to log in. Deriving it is slow on purpose, so it is worth keeping.
struct ScramKeys {
  std::string client_key;
  std::string server_key;

  static ScramKeys derive(std::string_view password, const ScramSalt& salt);
};

// What a server needs to check a login.
struct ScramVerifier {
  ScramSalt salt;
  std::string stored_key;
  std::string server_key;

  static ScramVerifier derive(std::string_view password, ScramSalt salt);
  // Reads pg_authid's form: SCRAM-SHA-256$iterations:salt$stored_key:server_key.
  static std::optional<ScramVerifier> parse(std::string_view text);
};

}  // namespace pgtether::protocol
