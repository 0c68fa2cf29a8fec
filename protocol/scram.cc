#include "protocol/scram.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>

#include "protocol/wire.h"

namespace pgtether::protocol {
namespace {

// The GS2 headers: binding in use, possible but not offered, and not possible.
constexpr std::string_view kBound = "p=tls-server-end-point,,";
constexpr std::string_view kNotOffered = "y,,";
constexpr std::string_view kUnbound = "n,,";

// Takes "name=value" and its comma off the front of `text`.
std::optional<std::string_view> take_attribute(std::string_view& text, char name) {
  if (text.size() < 2 || text[0] != name || text[1] != '=') return std::nullopt;
  const std::string_view attribute = take(text, text.find(','));
  take(text, 1);
  return attribute.substr(2);
}

bool is_nonce(std::optional<std::string_view> text) {
  return text && !text->empty() &&
         std::ranges::all_of(*text, [](char byte) { return byte > ' ' && byte <= '~'; });
}

std::string exclusive_or(std::string a, std::string_view b) {
  std::ranges::transform(a, b, a.begin(), [](char x, char y) { return static_cast<char>(x ^ y); });
  return a;
}

}  // namespace

std::optional<std::string> ScramServer::challenge(std::string_view mechanism,
                                                  std::string_view client_first) {
  const bool binds = mechanism == kScramPlus && !binding_.empty();
  if (!binds && mechanism != kScram) return std::nullopt;
  // A client that could bind, and believes that it was not offered, has been lied to on the way.
  const bool may_say_not_offered = binding_.empty() && client_first.starts_with(kNotOffered);
  const std::string_view unbound_header = may_say_not_offered ? kNotOffered : kUnbound;
  const std::string_view header = binds ? kBound : unbound_header;
  if (take(client_first, header.size()) != header) return std::nullopt;
  expected_binding_ = to_base64(std::string(header) + (binds ? binding_ : ""));

  // The user is the one in the start-up packet. This name means nothing.
  std::string_view rest = client_first;
  if (!take_attribute(rest, 'n')) return std::nullopt;
  const auto client_nonce = take_attribute(rest, 'r');
  if (!is_nonce(client_nonce)) return std::nullopt;

  nonce_.insert(0, *client_nonce);
  std::string server_first = fmt::format("r={},s={},i={}", nonce_, to_base64(verifier_.salt.salt),
                                         verifier_.salt.iterations);
  transcript_ = fmt::format("{},{}", client_first, server_first);
  return server_first;
}

std::optional<std::string> ScramServer::confirm(std::string_view client_final) {
  constexpr std::string_view kProof = ",p=";
  const std::size_t proof_at = client_final.rfind(kProof);
  if (transcript_.empty() || proof_at == std::string_view::npos) return std::nullopt;
  const auto proof = from_base64(client_final.substr(proof_at + kProof.size()));
  std::string_view rest = client_final.substr(0, proof_at);
  const std::string transcript = fmt::format("{},{}", transcript_, rest);

  if (take_attribute(rest, 'c') != expected_binding_ || take_attribute(rest, 'r') != nonce_ ||
      !proof || proof->size() != verifier_.stored_key.size()) {
    return std::nullopt;
  }
  const std::string client_key =
      exclusive_or(*proof, hmac_sha256(verifier_.stored_key, transcript));
  if (!same_secret(sha256(client_key), verifier_.stored_key)) return std::nullopt;
  return "v=" + to_base64(hmac_sha256(verifier_.server_key, transcript));
}

ScramClient::ScramClient(std::string nonce, std::string_view binding, bool server_offers_binding)
    : binds_(server_offers_binding && !binding.empty()), nonce_(std::move(nonce)) {
  const std::string_view unbound_header = binding.empty() ? kUnbound : kNotOffered;
  const std::string header(binds_ ? kBound : unbound_header);
  transcript_ = "n=,r=" + nonce_;
  first_ = header + transcript_;
  binding_ = to_base64(header + std::string(binds_ ? binding : ""));
}

std::optional<ScramSalt> ScramClient::read_challenge(std::string_view server_first) {
  std::string_view rest = server_first;
  const auto nonce = take_attribute(rest, 'r');
  if (!is_nonce(nonce) || nonce->size() <= nonce_.size() || !nonce->starts_with(nonce_)) {
    return std::nullopt;
  }
  ScramSalt salt{from_base64(take_attribute(rest, 's').value_or("")).value_or("")};
  const std::string iterations(take_attribute(rest, 'i').value_or(""));
  if (salt.salt.empty() || !absl::SimpleAtoi(iterations, &salt.iterations) ||
      salt.iterations == 0 || salt.iterations > kMaxScramIterations) {
    return std::nullopt;
  }
  nonce_ = *nonce;
  transcript_ += fmt::format(",{}", server_first);
  return salt;
}

std::string ScramClient::prove(const ScramKeys& keys) {
  const std::string without_proof = fmt::format("c={},r={}", binding_, nonce_);
  transcript_ += "," + without_proof;
  server_signature_ = "v=" + to_base64(hmac_sha256(keys.server_key, transcript_));
  const std::string signature = hmac_sha256(sha256(keys.client_key), transcript_);
  return without_proof + ",p=" + to_base64(exclusive_or(keys.client_key, signature));
}

bool ScramClient::verify(std::string_view server_final) const {
  return !server_signature_.empty() &&
         same_secret(server_final.substr(0, server_final.find(',')), server_signature_);
}

}  // namespace pgtether::protocol
