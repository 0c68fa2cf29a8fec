#include "proxy/state/book.h"

#include <algorithm>

#include "proxy/state/pace.h"

namespace pgtether {
namespace {

// False if it was there already.
template <typename Entry>
bool mark_urgent(Entry& entry, std::vector<Entry*>& urgent) {
  if (std::exchange(entry.urgent, true)) return false;
  urgent.push_back(&entry);
  return true;
}

template <typename Entry>
void take_urgent(std::vector<Entry*>& urgent, std::vector<Entry*>& taken) {
  taken.clear();
  taken.swap(urgent);
  for (Entry* entry : taken) entry->urgent = false;
}

}  // namespace

Book::PrincipalEntry& Book::open_principal(const std::string& name) {
  PrincipalEntry& entry =
      principals_.try_emplace(name, PrincipalEntry{name, PrincipalSlots(among_replicas())})
          .first->second;
  ++entry.connections;
  return entry;
}

Book::CounterEntry& Book::open_counter(const std::string& owner, Duration per) {
  CounterEntry& entry =
      counters_.try_emplace({owner, per}, CounterEntry{owner, QuotaCounter(per)}).first->second;
  ++entry.accounts;
  // So that the first statement need not wait for it.
  entry.used = true;
  if (entry.trusted_until == Instant()) ask_store(entry);
  return entry;
}

void Book::close(PrincipalEntry& entry) {
  // Among replicas the entry stays until its lease has been given back.
  if (--entry.connections == 0 && !among_replicas()) {
    principals_.erase(principals_.find(entry.name));
  }
}

// While the store is failing, the ledger's thread keeps its own pace.
void Book::ask_store(PrincipalEntry& entry) {
  if (mark_urgent(entry, urgent_principals_) && store_status_.ok()) options_.hurry();
}

void Book::ask_store(CounterEntry& entry) {
  if (mark_urgent(entry, urgent_counters_) && store_status_.ok()) options_.hurry();
}

void Book::wake_after_round(const Slots::Ticket& ticket) {
  if (std::ranges::find(sleepers_, &ticket) == sleepers_.end()) sleepers_.push_back(&ticket);
}

Exchange Book::begin_round(Round round, Instant now) {
  Exchange exchange{.now = wall_time()};
  ++round_;
  round_began_ = now;
  if (round == Round::kFull) {
    if (among_replicas()) review_principals();
    review_counters(now, exchange.now);
  }
  take_urgent(urgent_principals_, round_principals_);
  take_urgent(urgent_counters_, round_counters_);

  exchange.leases.reserve(round_principals_.size());
  for (PrincipalEntry* entry : round_principals_) {
    exchange.leases.emplace_back(entry->slots.renewal(now)).principal = entry->name;
  }
  exchange.counters.reserve(round_counters_.size());
  for (CounterEntry* entry : round_counters_) {
    QuotaCounter& counter = entry->counter;
    counter.advance(exchange.now);
    exchange.counters.push_back(
        {entry->owner, counter.per(), counter.window_end(), counter.seal(round_)});
  }
  return exchange;
}

void Book::end_round(const Exchange& exchange, absl::Status status, Instant now) {
  store_status_ = std::move(status);
  if (store_status_.ok()) take_answers(exchange, now);
  for (const Slots::Ticket* ticket : sleepers_) ticket->wake();
  sleepers_.clear();
}

void Book::review_principals() {
  for (auto next = principals_.begin(); next != principals_.end();) {
    PrincipalEntry& entry = next->second;
    entry.slots.age();
    if (entry.slots.leasing()) mark_urgent(entry, urgent_principals_);
    next = entry.connections == 0 && !entry.urgent ? principals_.erase(next) : std::next(next);
  }
}

void Book::review_counters(Instant now, WallTime wall_now) {
  for (auto next = counters_.begin(); next != counters_.end();) {
    CounterEntry& entry = next->second;
    entry.counter.advance(wall_now);
    if (std::exchange(entry.used, false)) entry.warm_until = now + pace::kWarm;
    if (now < entry.warm_until || !entry.counter.all_stored()) {
      mark_urgent(entry, urgent_counters_);
    } else {
      entry.trusted_until = {};
    }
    // A count stays until its window ends, for quota_use() to show.
    const bool needed = entry.accounts > 0 || entry.urgent || !entry.counter.used().empty();
    next = needed ? std::next(next) : counters_.erase(next);
  }
}

void Book::take_answers(const Exchange& exchange, Instant now) {
  for (std::size_t i = 0; i < round_counters_.size(); ++i) {
    CounterEntry& entry = *round_counters_[i];
    entry.counter.confirm(exchange.counters[i].window_end, exchange.counters[i].total);
    entry.trusted_until = round_began_ + pace::kTrust;
  }
  for (std::size_t i = 0; i < round_principals_.size(); ++i) {
    PrincipalEntry& entry = *round_principals_[i];
    entry.slots.renewed(exchange.leases[i], round_began_, now);
    entry.renewed_in_round = round_;
    if (entry.slots.wants_more() || entry.slots.owes_slots()) {
      mark_urgent(entry, urgent_principals_);
    }
  }
}

}  // namespace pgtether
