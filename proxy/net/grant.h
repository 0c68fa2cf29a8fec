#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "protocol/diagnostic.h"
#include "proxy/net/runtime.h"
#include "proxy/state/ledger.h"
#include "rules/writes/database_scope.h"

namespace pgtether::net {

// The error that ends a login or a session, if there is one.
using Refusal = std::optional<protocol::Diagnostic>;

// All that decides what a client gets. Nothing else that it says has any part in that.
struct Visitor {
  std::string user;
  std::string database;
  std::optional<IpAddress> address;
  // For a client in this process: fits the principal's policy to the work at hand.
  void (*adapt_policy)(Policy&) = nullptr;
  // The id of the MCP operation that it works for. It decides nothing, and goes into records.
  std::string operation;
};

// What one configuration gives a visitor, once it has proved who it is.
class Grant {
 public:
  Grant(std::shared_ptr<Runtime> runtime, Visitor visitor);

  [[nodiscard]] const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  [[nodiscard]] const Config& config() const { return runtime_->config(); }
  [[nodiscard]] const Visitor& visitor() const { return visitor_; }
  void set_operation(std::string id) { visitor_.operation = std::move(id); }
  // Null for a client that matches none.
  [[nodiscard]] const Principal* principal() const { return principal_; }
  [[nodiscard]] bool has_secret() const {
    return principal_ != nullptr && !principal_->secret.empty();
  }
  [[nodiscard]] Holder holder() const;
  // The principal's role and settings.
  [[nodiscard]] Settings pinned() const;

  // Why it gets nothing. The calls below need there to be no such reason.
  [[nodiscard]] Refusal refusal() const;
  [[nodiscard]] const std::shared_ptr<Route>& route() const;
  [[nodiscard]] std::optional<std::string> database() const;
  [[nodiscard]] DatabaseScope get_database_scope() const;

  // Why a session that began under this grant cannot go on under `next`.
  [[nodiscard]] Refusal revoked_by(const Grant& next) const;

 private:
  std::shared_ptr<Runtime> runtime_;
  Visitor visitor_;
  const Principal* principal_;
  const Profile* profile_;
  std::shared_ptr<const Policy> policy_;
};

}  // namespace pgtether::net
