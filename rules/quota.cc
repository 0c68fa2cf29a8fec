#include "rules/quota.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <string>

namespace pgtether {
namespace {

using std::chrono::microseconds;

constexpr std::uint64_t kMicrosecondsPerMillisecond = 1000;

std::uint64_t in_microseconds(microseconds time) {
  return static_cast<std::uint64_t>(std::max(time, microseconds::zero()).count());
}

// Errors give times in milliseconds. Rounding up keeps an amount over the limit above it.
std::uint64_t as_reported(Resource resource, std::uint64_t amount) {
  if (resource != Resource::kTime) return amount;
  return (amount + kMicrosecondsPerMillisecond - 1) / kMicrosecondsPerMillisecond;
}

std::string describe(Resource resource, std::uint64_t reported) {
  const std::string_view plural = reported == 1 ? "" : "s";
  switch (resource) {
    case Resource::kStatements:
      return fmt::format("{} statement{}", reported, plural);
    case Resource::kRows:
      return fmt::format("{} row{}", reported, plural);
    case Resource::kBytes:
      return to_string(Bytes{reported}) + " of results";
    case Resource::kTime:
      return to_string(Duration(reported)) + " of database time";
  }
  return {};
}

}  // namespace

std::uint64_t QuotaSet::Cap::used() const {
  const Amounts amounts = counter->used();
  switch (resource) {
    case Resource::kStatements:
      return amounts.statements;
    case Resource::kRows:
      return amounts.rows;
    case Resource::kBytes:
      return amounts.bytes;
    case Resource::kTime:
      return amounts.time_us;
  }
  return 0;
}

std::uint64_t QuotaSet::Cap::left() const { return limit - std::min(used(), limit); }

// Of two with as much left, the one that ends later tells when a retry can succeed.
bool QuotaSet::Cap::tighter_than(const Cap* other) const {
  if (other == nullptr) return true;
  if (left() != other->left()) return left() < other->left();
  return counter->window_end() > other->counter->window_end();
}

void QuotaSet::add(const Quota& quota, QuotaCounter& counter) {
  const auto cap = [&](Resource resource, std::uint64_t limit) {
    caps_.push_back({resource, limit, quota.scope, &counter});
  };
  if (quota.statements) cap(Resource::kStatements, *quota.statements);
  if (quota.rows) cap(Resource::kRows, quota.rows->value);
  if (quota.bytes) cap(Resource::kBytes, quota.bytes->value);
  if (quota.time) cap(Resource::kTime, in_microseconds(*quota.time));
  if (std::ranges::find(counters_, &counter) == counters_.end()) counters_.push_back(&counter);
}

void QuotaSet::advance(WallTime now) {
  now_ = now;
  for (QuotaCounter* counter : counters_) counter->advance(now);
}

void QuotaSet::count_statement() {
  for (QuotaCounter* counter : counters_) counter->add({.statements = 1});
}

void QuotaSet::charge(const Usage& usage) {
  const Amounts amounts{
      .rows = usage.rows.value, .bytes = usage.bytes.value, .time_us = in_microseconds(usage.time)};
  for (QuotaCounter* counter : counters_) counter->add(amounts);
}

Allowance QuotaSet::allowance() const {
  Allowance allowance;
  if (const Cap* cap = tightest(Resource::kRows)) allowance.rows = Rows{cap->left()};
  if (const Cap* cap = tightest(Resource::kBytes)) allowance.bytes = Bytes{cap->left()};
  if (const Cap* cap = tightest(Resource::kTime)) allowance.time = microseconds(cap->left());
  return allowance;
}

std::optional<Violation> QuotaSet::refusal(Claim claim) const {
  const Cap* spent = nullptr;
  for (const Cap& cap : caps_) {
    const bool needed = claim.is_statement || cap.resource == Resource::kTime;
    if (needed && cap.left() == 0 && cap.tighter_than(spent)) spent = &cap;
  }
  if (spent == nullptr) return std::nullopt;
  return exceeded(*spent, spent->used() + (spent->resource == Resource::kStatements ? 1 : 0));
}

Violation QuotaSet::exhausted(Resource resource) const {
  const Cap* cap = tightest(resource);
  // A reload took the quota away while the statement ran.
  if (cap == nullptr) {
    return {.code = Code::kQuotaExceeded,
            .message = "pgtether: a quota ran out and has since been lifted; retry now",
            .retry_after_s = 0};
  }
  return exceeded(*cap, std::max(cap->used(), cap->limit + 1));
}

const QuotaSet::Cap* QuotaSet::tightest(Resource resource) const {
  const Cap* found = nullptr;
  for (const Cap& cap : caps_) {
    if (cap.resource == resource && cap.tighter_than(found)) found = &cap;
  }
  return found;
}

Violation QuotaSet::exceeded(const Cap& cap, std::uint64_t observed) const {
  const std::uint64_t limit = as_reported(cap.resource, cap.limit);
  const auto wait = std::chrono::ceil<std::chrono::seconds>(cap.counter->window_end() - now_);
  return {Code::kQuotaExceeded,
          fmt::format("pgtether: this {}'s quota of {} per {} has run out; retry in {}s, or ask "
                      "the user for a higher quota",
                      cap.scope == Quota::Scope::kTenant ? "tenant" : "principal",
                      describe(cap.resource, limit), to_string(cap.counter->per()), wait.count()),
          limit, as_reported(cap.resource, observed), static_cast<std::uint64_t>(wait.count())};
}

}  // namespace pgtether
