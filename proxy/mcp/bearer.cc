#include "proxy/mcp/bearer.h"

namespace pgtether::mcp {
namespace {

// Each takes milliseconds to try. With more, a token has to be NAME:SECRET.
constexpr std::size_t kMostVerifiersTried = 8;
// SASLprep lets a verifier's secret be spelt in any number of ways.
constexpr std::size_t kSpareTokens = 4096;

}  // namespace

const Principal* Bearers::find(const std::shared_ptr<net::Runtime>& runtime,
                               std::string_view token) {
  if (runtime != runtime_) index(runtime);
  if (token.empty()) return nullptr;
  std::string digest = protocol::sha256(token);
  if (const auto found = accepted_.find(digest); found != accepted_.end()) return found->second;

  std::set<const Principal*> owners = try_verifiers(token);
  const auto [first, last] = plain_.equal_range(digest);
  for (auto entry = first; entry != last; ++entry) owners.insert(entry->second);
  if (owners.size() != 1) return nullptr;
  if (accepted_.size() >= plain_.size() + kSpareTokens) accepted_.clear();
  return accepted_[std::move(digest)] = *owners.begin();
}

void Bearers::index(const std::shared_ptr<net::Runtime>& runtime) {
  runtime_ = runtime;
  accepted_.clear();
  plain_.clear();
  verifiers_.clear();
  for (const Principal& principal : runtime->config().principals) {
    if (auto verifier = protocol::ScramVerifier::parse(principal.secret)) {
      verifiers_.emplace_back(&principal, *std::move(verifier));
    } else if (!principal.secret.empty()) {
      plain_.emplace(protocol::sha256(principal.secret), &principal);
      plain_.emplace(protocol::sha256(principal.name + ':' + principal.secret), &principal);
    }
  }
}

std::set<const Principal*> Bearers::try_verifiers(std::string_view token) const {
  std::set<const Principal*> owners;
  for (const auto& [principal, verifier] : verifiers_) {
    const bool named = token.starts_with(principal->name + ':');
    if (!named && verifiers_.size() > kMostVerifiersTried) continue;
    const std::string_view secret = named ? token.substr(principal->name.size() + 1) : token;
    const auto derived = protocol::ScramVerifier::derive(secret, verifier.salt);
    if (protocol::same_secret(derived.stored_key, verifier.stored_key)) owners.insert(principal);
  }
  return owners;
}

}  // namespace pgtether::mcp
