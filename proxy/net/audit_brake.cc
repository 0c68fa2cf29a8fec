#include "proxy/net/audit_brake.h"

#include <utility>

#include "proxy/observe/audit_log.h"

namespace pgtether::net {
namespace {

using observe::Backlog;

constexpr std::string_view kAuditFailing =
    "pgtether: nothing new may run, because the audit file is not taking its records; retry in 1s, "
    "and tell the user if it lasts";

Violation audit_overdue() {
  return {
      .code = Code::kConcurrencyLimit, .message = std::string(kAuditFailing), .retry_after_s = 1};
}

class BrakedAccount final : public SessionAccount {
 public:
  BrakedAccount(const observe::AuditLog& audit, std::unique_ptr<SessionAccount> account)
      : audit_(audit), account_(std::move(account)) {}

  Admission admit(Claim claim, Instant now) override {
    const Backlog backlog = audit_.backlog(now);
    if (backlog == Backlog::kLight) return account_->admit(claim, now);
    if (backlog == Backlog::kHeavy) return {.verdict = Admission::Verdict::kQueued};
    return {.verdict = Admission::Verdict::kRefused, .refusal = audit_overdue()};
  }

  void release() override { account_->release(); }
  Allowance charge(const Usage& usage) override { return account_->charge(usage); }
  Violation exhausted(Resource resource) override { return account_->exhausted(resource); }
  void update(Holder holder) override { account_->update(std::move(holder)); }

 private:
  const observe::AuditLog& audit_;
  std::unique_ptr<SessionAccount> account_;
};

}  // namespace

std::unique_ptr<SessionAccount> with_audit_brake(const Commons& commons,
                                                 std::unique_ptr<SessionAccount> account) {
  if (!commons.audit) return account;
  return std::make_unique<BrakedAccount>(*commons.audit, std::move(account));
}

std::optional<Violation> check_audit_backlog(const Commons& commons) {
  if (!commons.audit || commons.audit->backlog(now()) < Backlog::kOverdue) return std::nullopt;
  return audit_overdue();
}

Refusal check_audit_room(const Commons& commons) {
  if (!commons.audit || !commons.audit->full()) return std::nullopt;
  return protocol::Diagnostic::fatal("53000", std::string(kAuditFailing));
}

void record_attempt(Worker& worker, std::string_view event, observe::Fields fields) {
  if (const auto& audit = worker.commons().audit) {
    audit->add_if_room({.event = event, .fields = std::move(fields)});
  }
}

}  // namespace pgtether::net
