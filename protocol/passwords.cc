#include "protocol/passwords.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <idn-free.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stringprep.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace pgtether::protocol {
namespace {

const unsigned char* in(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* out(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

// Only a broken or out-of-memory OpenSSL fails here, and a key of zeros must never come of that.
void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot compute a digest");
}

std::string digest(const EVP_MD* algorithm, std::string_view data) {
  std::string result(static_cast<std::size_t>(EVP_MD_get_size(algorithm)), '\0');
  require(EVP_Digest(data.data(), data.size(), out(result), nullptr, algorithm, nullptr) == 1);
  return result;
}

std::string md5_hex(std::string_view first, std::string_view second) {
  return absl::BytesToHexString(digest(EVP_md5(), std::string(first).append(second)));
}

// Like the server, takes a password as it is when SASLprep rejects it.
std::string sasl_prepare(std::string_view password) {
  std::string raw(password);
  char* prepared = nullptr;
  const int status =
      stringprep_profile(raw.c_str(), &prepared, "SASLprep", STRINGPREP_NO_UNASSIGNED);
  const std::unique_ptr<char, decltype(&idn_free)> owner(prepared, idn_free);
  return status == STRINGPREP_OK && *prepared != '\0' ? prepared : raw;
}

}  // namespace

std::string sha256(std::string_view data) { return digest(EVP_sha256(), data); }

std::string hmac_sha256(std::string_view key, std::string_view data) {
  std::string result(SHA256_DIGEST_LENGTH, '\0');
  require(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), in(data), data.size(),
               out(result), nullptr) != nullptr);
  return result;
}

bool same_secret(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string to_base64(std::string_view bytes) {
  return absl::Base64Escape({bytes.data(), bytes.size()});
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape({text.data(), text.size()}, &bytes)) return std::nullopt;
  return bytes;
}

std::string md5_response(std::string_view user, std::string_view password, std::string_view salt) {
  return "md5" + md5_hex(md5_hex(password, user), salt);
}

ScramKeys ScramKeys::derive(std::string_view password, const ScramSalt& salt) {
  const std::string prepared = sasl_prepare(password);
  std::string salted(SHA256_DIGEST_LENGTH, '\0');
  require(PKCS5_PBKDF2_HMAC(prepared.data(), static_cast<int>(prepared.size()), in(salt.salt),
                            static_cast<int>(salt.salt.size()), static_cast<int>(salt.iterations),
                            EVP_sha256(), SHA256_DIGEST_LENGTH, out(salted)) == 1);
  return {hmac_sha256(salted, "Client Key"), hmac_sha256(salted, "Server Key")};
}

ScramVerifier ScramVerifier::derive(std::string_view password, ScramSalt salt) {
  ScramKeys keys = ScramKeys::derive(password, salt);
  return {std::move(salt), sha256(keys.client_key), std::move(keys.server_key)};
}

std::optional<ScramVerifier> ScramVerifier::parse(std::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(std::string(text), absl::ByAnyChar("$:"));
  ScramVerifier verifier;
  if (parts.size() != 5 || parts[0] != "SCRAM-SHA-256" ||
      !absl::SimpleAtoi(parts[1], &verifier.salt.iterations)) {
    return std::nullopt;
  }
  verifier.salt.salt = from_base64(parts[2]).value_or("");
  verifier.stored_key = from_base64(parts[3]).value_or("");
  verifier.server_key = from_base64(parts[4]).value_or("");
  const bool whole = verifier.salt.iterations > 0 && !verifier.salt.salt.empty() &&
                     verifier.stored_key.size() == SHA256_DIGEST_LENGTH &&
                     verifier.server_key.size() == SHA256_DIGEST_LENGTH;
  return whole ? std::optional(std::move(verifier)) : std::nullopt;
}

}  // namespace pgtether::protocol
