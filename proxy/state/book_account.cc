#include "proxy/state/book_account.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proxy/state/pace.h"
#include "rules/quota.h"
#include "rules/slots.h"

namespace pgtether {
namespace {

using Verdict = Admission::Verdict;

Admission refused(Violation violation) {
  return {.verdict = Verdict::kRefused, .refusal = std::move(violation)};
}

// It bears the code of the limit that could not be checked.
Violation store_unavailable(const Policy& policy, const std::string& cause) {
  const bool quotas = !policy.quotas.empty();
  return {.code = quotas ? Code::kQuotaExceeded : Code::kConcurrencyLimit,
          .message = fmt::format("pgtether: cannot check {}, because the state store is "
                                 "unavailable ({}); retry in 1s, and tell the user if it lasts",
                                 quotas ? "quotas" : "max_concurrent", cause),
          .retry_after_s = 1};
}

// A principal without a tenant has a tenant's quota to itself, and `quota` is changed to say so.
Book::CounterEntry& open_counter(Book& book, const Holder& holder, Quota& quota) {
  if (holder.tenant.empty()) quota.scope = Quota::Scope::kPrincipal;
  const bool shared = quota.scope == Quota::Scope::kTenant;
  return book.open_counter(shared ? "tenant:" + holder.tenant : "principal:" + holder.principal,
                           quota.per);
}

class BookAccount final : public SessionAccount {
 public:
  // The caller holds the lock, and has opened `principal`.
  BookAccount(Book& book, Book::PrincipalEntry& principal, Holder holder,
              std::function<void()> wake)
      : book_(book), principal_(&principal), holder_(std::move(holder)), ticket_(std::move(wake)) {
    open_counters();
  }

  ~BookAccount() override {
    const auto lock = book_.lock();
    let_go();
    close_counters();
    book_.close(*principal_);
  }

  void update(Holder holder) override {
    const auto lock = book_.lock();
    next_holder_ = std::make_unique<Holder>(std::move(holder));
  }

  Admission admit(Claim claim, Instant now) override {
    const auto lock = book_.lock();
    if (next_holder_) change_holder();
    const bool counts_known = refresh_counts(now);
    Admission admission =
        policy().enforced() ? enforce(claim, counts_known, now) : observe(claim, now);

    if (admission.verdict != Verdict::kQueued) stop_waiting();
    if (admission.verdict == Verdict::kGranted) {
      admitted_ = true;
      if (claim.is_statement) quotas_.count_statement();
      admission.allowance = quotas_.allowance();
    }
    // Earlier statements of a pipeline may still be running on the slot.
    if (admission.verdict == Verdict::kRefused && !admitted_) let_go();
    return admission;
  }

  void release() override {
    if (!admitted_ && !wait_) return;
    const auto lock = book_.lock();
    let_go();
  }

  Allowance charge(const Usage& usage) override {
    const auto lock = book_.lock();
    use_counters();
    quotas_.charge(usage);
    return quotas_.allowance();
  }

  Violation exhausted(Resource resource) override {
    const auto lock = book_.lock();
    use_counters();
    return quotas_.exhausted(resource);
  }

 private:
  struct Wait {
    Instant since;
    // Rounds up to this one began without knowing of the claim.
    std::uint64_t round;
    std::optional<Instant> on_store_since;
  };

  [[nodiscard]] const Policy& policy() const { return *holder_.policy; }

  Admission enforce(Claim claim, bool counts_known, Instant now) {
    const Limit<std::uint64_t>& limit = policy().max_concurrent;
    if (limit == 0U) return refused(concurrency_limit(0, 1));
    if (auto failure = store_failure()) return refused(*std::move(failure));
    if (counts_known) {
      if (auto refusal = quotas_.refusal(claim)) return refused(*std::move(refusal));
    }

    // The slot is taken even while counts are loading, so that the order of arrival holds.
    PrincipalSlots& slots = principal_->slots;
    const Slots::Outcome outcome = slots.request(ticket_, limit, claim.may_hold_locks, now);
    if (outcome == Slots::Outcome::kQueueFull) {
      return refused(queue_full(*limit, slots.demand() + 1));
    }
    if (outcome == Slots::Outcome::kHolding && counts_known) return {};

    if (!wait_) wait_ = {now, book_.round()};
    const bool lease_unasked = outcome == Slots::Outcome::kWaiting && slots.wants_more() &&
                               principal_->renewed_in_round <= wait_->round;
    if (lease_unasked) book_.ask_store(*principal_);
    return lease_unasked || !counts_known ? wait_for_store(now) : wait_for_slot(now);
  }

  Admission wait_for_store(Instant now) {
    if (!wait_->on_store_since) wait_->on_store_since = now;
    if (now - *wait_->on_store_since >= pace::kTrust) {
      return refused(store_unavailable(policy(), "no answer in " + to_string(pace::kTrust)));
    }
    book_.wake_after_round(ticket_);
    return {.verdict = Verdict::kQueued};
  }

  Admission wait_for_slot(Instant now) {
    wait_->on_store_since.reset();
    const Limit<Duration>& timeout = policy().queue_timeout;
    if (!timeout || std::chrono::floor<Duration>(now - wait_->since) < *timeout) {
      return {.verdict = Verdict::kQueued};
    }
    // Slots that other replicas hold are not in this process's demand.
    const std::uint64_t limit = *policy().max_concurrent;
    return refused(
        queue_timed_out(limit, std::max(principal_->slots.demand(), limit + 1), *timeout));
  }

  Admission observe(Claim claim, Instant now) {
    principal_->slots.request(ticket_, std::nullopt, claim.may_hold_locks, now);
    const std::uint64_t running = principal_->slots.demand();
    Admission admission{.refusal = store_failure()};
    if (!admission.refusal) admission.refusal = quotas_.refusal(claim);
    if (!admission.refusal && !admitted_ && exceeds(running, policy().max_concurrent)) {
      admission.refusal = concurrency_limit(*policy().max_concurrent, running);
    }
    return admission;
  }

  [[nodiscard]] std::optional<Violation> store_failure() const {
    const absl::Status& status = book_.store_status();
    if (status.ok() || !book_.needs_store(policy())) return std::nullopt;
    return store_unavailable(policy(), std::string(status.message()));
  }

  // False, having asked the store, if other processes may have used more than this one knows.
  bool refresh_counts(Instant now) {
    use_counters();
    bool known = true;
    for (Book::CounterEntry* entry : counters_) {
      if (now < entry->trusted_until) continue;
      book_.ask_store(*entry);
      known = false;
    }
    return known;
  }

  void use_counters() {
    if (counters_.empty()) return;
    quotas_.advance(book_.wall_time());
    for (Book::CounterEntry* entry : counters_) entry->used = true;
  }

  void stop_waiting() {
    if (std::exchange(wait_, std::nullopt)) book_.forget(ticket_);
  }

  void let_go() {
    stop_waiting();
    principal_->slots.release(ticket_);
    admitted_ = false;
  }

  void change_holder() {
    holder_ = std::move(*std::exchange(next_holder_, nullptr));
    if (holder_.principal != principal_->name) {
      let_go();
      book_.close(*std::exchange(principal_, &book_.open_principal(holder_.principal)));
    }
    close_counters();
    open_counters();
  }

  void open_counters() {
    for (Quota quota : policy().quotas) {
      counters_.push_back(&open_counter(book_, holder_, quota));
      quotas_.add(quota, counters_.back()->counter);
    }
  }

  void close_counters() {
    for (Book::CounterEntry* entry : counters_) Book::close(*entry);
    counters_.clear();
    quotas_ = {};
  }

  Book& book_;
  Book::PrincipalEntry* principal_;
  std::vector<Book::CounterEntry*> counters_;
  Holder holder_;
  // Apart, because it is seldom there and idle sessions are many.
  std::unique_ptr<Holder> next_holder_;
  QuotaSet quotas_;
  Slots::Ticket ticket_;

  // Only the session's thread touches these two, so it may read them without the lock.
  bool admitted_ = false;
  std::optional<Wait> wait_;
};

}  // namespace

std::variant<std::unique_ptr<SessionAccount>, Violation> open_account(Book& book, Holder holder,
                                                                      std::function<void()> wake) {
  const auto lock = book.lock();
  const Policy& policy = *holder.policy;
  Book::PrincipalEntry& principal = book.open_principal(holder.principal);
  const std::uint64_t connections = principal.connections;
  if (policy.enforced() && exceeds(connections, policy.max_connections)) {
    book.close(principal);
    return connection_limit(*policy.max_connections, connections);
  }
  return std::make_unique<BookAccount>(book, principal, std::move(holder), std::move(wake));
}

std::vector<QuotaUse> read_quotas(Book& book, const Holder& holder) {
  const auto lock = book.lock();
  std::vector<QuotaUse> uses;
  for (Quota quota : holder.policy->quotas) {
    Book::CounterEntry& entry = open_counter(book, holder, quota);
    entry.counter.advance(book.wall_time());
    uses.push_back({quota, entry.counter.used(), entry.counter.window_end()});
    Book::close(entry);
  }
  return uses;
}

}  // namespace pgtether
