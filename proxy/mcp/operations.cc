#include "proxy/mcp/operations.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "config/operations.h"
#include "protocol/passwords.h"
#include "proxy/mcp/audit.h"
#include "proxy/mcp/suggestions.h"
#include "proxy/net/random.h"
#include "proxy/net/sandbox_runtime.h"

namespace pgtether::mcp {
namespace {

constexpr std::ptrdiff_t kMostKeptPerPrincipal = 256;

const std::string& owner_of(const Operation& operation) {
  return operation.order.grant.principal()->name;
}

Error invalid_continuation() {
  return Error::of(Fault::kContinuationInvalid, "this continuation is not valid for this caller");
}

Error expired_continuation() {
  return Error::of(Fault::kContinuationExpired,
                   "this result has expired, was discarded, or has made room for newer ones");
}

// What the caller's configuration gives now in place of `then`.
net::Grant renewed(const net::Grant& then, const net::Grant& caller) {
  net::Visitor visitor = then.visitor();
  visitor.address = caller.visitor().address;
  return {net::runtime_for(then, caller.runtime()), std::move(visitor)};
}

bool is_defined_in(const Config& config, const ApprovedOperation& approved) {
  return std::ranges::any_of(config.operations,
                             [&](const auto& each) { return each->version == approved.version; });
}

bool has_more_pages(const Operation& operation) {
  return !operation.failed() && (operation.spool.pages().size() > 1 || operation.next_leg());
}

}  // namespace

Operations::Operations(Connections& connections)
    : connections_(connections),
      key_(net::random_bytes(32)),
      expiry_timer_(connections.worker().loop()) {}

std::variant<Operations::Pointer, Error> Operations::create(Order order) {
  if (order.is_async && !make_place(order.grant.principal()->name)) {
    return Error::from_adapter_trip(
        {Code::kConcurrencyLimit,
         fmt::format("{} async queries are running; wait for some, or cancel them",
                     kMostKeptPerPrincipal)});
  }

  const auto give_back = [this](Operation* ended) {
    reserved_by_principal_[owner_of(*ended)].value -= ended->reserved.value;
    reserved_.value -= ended->reserved.value;
    delete ended;
  };
  Pointer operation(
      new Operation(std::move(order),
                    [this](Operation& self, Bytes size) { return reserve(self, size); }),
      give_back);
  if (operation->order.is_async) {
    kept_.push_back(operation);
    operation->work.emplace(work(*operation));
  }
  return operation;
}

Task Operations::run(Pointer operation) {
  co_await work(*operation);
  if (!has_more_pages(*operation)) co_return;
  make_place(owner_of(*operation));
  kept_.push_back(operation);
  expire();
}

Task Operations::work(Operation& operation) {
  const Order& order = operation.order;
  if (order.job) {
    operation.reply = co_await order.job(connections_, operation);
    co_return finish(operation);
  }
  if (order.keyset) {
    co_await read_leg(connections_, order.grant, *order.keyset, operation.spool,
                      operation.watermarks, operation.outcome);
  } else {
    co_await read(connections_, order.grant, order.statement, operation.spool, operation.outcome);
  }
  if (std::optional<Error>& error = operation.outcome.error; error && !order.approved) {
    co_await suggest_names(connections_, order.grant, order.statement.sql, *error);
  }
  // The last page is kept even where it does not fit, and then is the first to make room.
  const Bytes last_page{operation.spool.pages().back().rows.size()};
  if ((order.is_async || has_more_pages(operation)) && reserve(operation, last_page)) {
    charge(operation, last_page);
  }
  finish(operation);
}

void Operations::finish(Operation& operation) {
  const Duration ttl = operation.policy().continuation_ttl;
  operation.elapsed = net::now() - operation.started;
  operation.expires = net::now() + ttl;
  operation.expires_on_the_clock = std::chrono::system_clock::now() + ttl;
  record_operation(connections_.worker(), operation);
  if (operation.order.is_async || has_more_pages(operation)) operation.forget_statement();
  for (const net::Callback& waiter : operation.waiters) connections_.worker().loop().post(waiter);
  // Later, because it could free the operation whose work is calling.
  if (operation.order.is_async) expiry_timer_.start(Duration::zero(), [this] { expire(); });
}

void Operations::cancel(Operation& operation) {
  if (operation.finished()) {
    if (const Pointer successor = find(operation.successor)) cancel(*successor);
    std::erase_if(kept_, [&](const Pointer& kept) { return kept.get() == &operation; });
    return;
  }
  operation.work.reset();
  operation.outcome.error = Error::of(query_canceled());
  finish(operation);
}

Task Operations::await(Operation& operation, Duration limit) {
  if (operation.finished()) co_return;
  net::Wakeup over;
  const auto entry = operation.waiters.insert(operation.waiters.end(), over.callback());
  const absl::Cleanup forget = [&] { operation.waiters.erase(entry); };
  net::Timer timer(connections_.worker().loop());
  timer.start(limit, over.callback());
  co_await over;
}

// A principal makes room at its own cost only, so that it cannot push out another's results.
Limit<Bytes> Operations::reserve(Operation& operation, Bytes size) {
  const Bytes own_limit = operation.policy().max_spool;
  const Bytes total_limit = operation.order.grant.config().total_spool;
  const Bytes& own = reserved_by_principal_[owner_of(operation)];
  while (own + size > own_limit || reserved_ + size > total_limit) {
    if (!evict_oldest(owner_of(operation))) return own + size > own_limit ? own_limit : total_limit;
  }
  charge(operation, size);
  return std::nullopt;
}

void Operations::charge(Operation& operation, Bytes size) {
  operation.reserved += size;
  reserved_by_principal_[owner_of(operation)] += size;
  reserved_ += size;
}

Operations::Pointer Operations::find(std::string_view id) const {
  const auto found =
      std::ranges::find_if(kept_, [&](const Pointer& kept) { return kept->id == id; });
  return found == kept_.end() || (*found)->expires <= net::now() ? nullptr : *found;
}

bool Operations::make_place(const std::string& principal) {
  const auto is_own = [&](const Pointer& kept) { return owner_of(*kept) == principal; };
  return std::ranges::count_if(kept_, is_own) < kMostKeptPerPrincipal || evict_oldest(principal);
}

bool Operations::evict_oldest(const std::string& principal) {
  const auto oldest = std::ranges::find_if(
      kept_, [&](const Pointer& kept) { return kept->finished() && owner_of(*kept) == principal; });
  if (oldest == kept_.end()) return false;
  kept_.erase(oldest);
  return true;
}

void Operations::expire() {
  const Instant now = net::now();
  std::erase_if(kept_, [&](const Pointer& kept) { return kept->expires <= now; });
  Instant next = Instant::max();
  for (const Pointer& kept : kept_) next = std::min(next, kept->expires);
  if (next != Instant::max()) expiry_timer_.start(next - now, [this] { expire(); });
}

// The claim names an operation, and through it the profile, the input, the snapshot and the expiry.
std::string Operations::seal(std::string_view claim, const net::Grant& grant) const {
  const Principal& principal = *grant.principal();
  const Json bound = {claim, principal.name, principal.tenant, grant.config().environment,
                      principal.policy->version};
  return absl::WebSafeBase64Escape(protocol::hmac_sha256(key_, dump(bound)).substr(0, 18));
}

Envelope Operations::page(const Operation& operation, std::size_t index) const {
  return page_of(operation, index, [&](std::size_t wanted) {
    const std::string claim = fmt::format("{}.{}", operation.id, wanted);
    return claim + '.' + seal(claim, operation.order.grant);
  });
}

std::variant<Operations::Bookmark, Error> Operations::redeem(std::string_view continuation,
                                                             const net::Grant& grant) {
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(continuation), absl::MaxSplits('.', 2));
  std::size_t page = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &page) ||
      !protocol::same_secret(parts[2], seal(parts[0] + '.' + parts[1], grant))) {
    return invalid_continuation();
  }
  const Pointer found = find(parts[0]);
  if (!found) return expired_continuation();
  // The rule that would end a session holds for what the session has read.
  const net::Grant& then = found->order.grant;
  const net::Grant now = renewed(then, grant);
  if (then.revoked_by(now) || then.route()->profile.endpoint != now.route()->profile.endpoint ||
      then.route()->profile.user != now.route()->profile.user) {
    return invalid_continuation();
  }
  if (found->order.approved && !is_defined_in(grant.config(), *found->order.approved)) {
    return invalid_continuation();
  }
  return Bookmark{found, page};
}

std::variant<Operations::Bookmark, Error> Operations::follow(Bookmark bookmark,
                                                             const net::Grant& grant) {
  Operation& operation = *bookmark.operation;
  if (bookmark.page < operation.spool.pages().size()) return bookmark;
  if (!operation.successor.empty()) {
    const Pointer successor = find(operation.successor);
    if (!successor) return expired_continuation();
    // One that failed has given no page, so it may be tried again.
    if (!successor->finished() || !successor->failed()) return Bookmark{successor, 0};
  }
  Order order = *operation.next_leg();
  order.grant = renewed(order.grant, grant);
  auto created = create(std::move(order));
  if (auto* error = std::get_if<Error>(&created)) return std::move(*error);
  operation.successor = std::get<Pointer>(created)->id;
  return Bookmark{std::get<Pointer>(std::move(created)), 0};
}

}  // namespace pgtether::mcp
