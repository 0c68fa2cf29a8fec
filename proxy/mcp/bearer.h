#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/net/runtime.h"

namespace pgtether::mcp {

// Finds the principal whose secret a bearer token is.
class Bearers {
 public:
  // Null if there is none, or if several share the secret: a token must not pick the looser one.
  const Principal* find(const std::shared_ptr<net::Runtime>& runtime, std::string_view token);

 private:
  void index(const std::shared_ptr<net::Runtime>& runtime);
  [[nodiscard]] std::set<const Principal*> try_verifiers(std::string_view token) const;

  std::shared_ptr<net::Runtime> runtime_;
  // Both by the token's SHA-256, so that the time of a search tells nothing about a secret.
  std::map<std::string, const Principal*> accepted_;
  std::multimap<std::string, const Principal*> plain_;
  std::vector<std::pair<const Principal*, protocol::ScramVerifier>> verifiers_;
};

}  // namespace pgtether::mcp
