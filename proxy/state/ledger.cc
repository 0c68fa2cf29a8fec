#include "proxy/state/ledger.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "proxy/state/book.h"
#include "proxy/state/book_account.h"
#include "proxy/state/doorbell.h"
#include "proxy/state/pace.h"
#include "proxy/state/redis_store.h"
#include "proxy/state/sqlite_store.h"

namespace pgtether {
namespace {

using Clock = std::chrono::steady_clock;

// Anyone who can reach the port can send cancels, so those beyond this many are dropped.
constexpr std::size_t kMostUnsentCancels = 256;

WallTime wall_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

// Keeps the process's signals away from this thread, and makes a write to a closed socket an error
// in place of a SIGPIPE.
void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

// A book, and the one thread that keeps it in step with the store.
class StoredLedger final : public Ledger {
 public:
  StoredLedger(std::unique_ptr<Store> store, Doorbell doorbell,
               std::function<void(std::string)> on_cancel)
      : store_(std::move(store)),
        doorbell_(std::move(doorbell)),
        on_cancel_(std::move(on_cancel)),
        book_({store_->spans_replicas(), wall_time, [this] { doorbell_.ring(); }}),
        thread_([this] { run(); }) {}

  ~StoredLedger() override {
    post([&] { stopping_ = true; });
    thread_.join();
  }

  absl::Status prepare(const Policy& policy) override {
    if (!book_.needs_store(policy)) return absl::OkStatus();
    std::future<absl::Status> tested;
    post([&] { tested = tests_.emplace_back().get_future(); });
    const absl::Status status = tested.get();
    return status.ok() ? status : absl::Status(status.code(), describe(status));
  }

  std::variant<std::unique_ptr<SessionAccount>, Violation> connect(
      Holder holder, std::function<void()> wake) override {
    return open_account(book_, std::move(holder), std::move(wake));
  }

  std::vector<QuotaUse> quota_use(const Holder& holder) override {
    return read_quotas(book_, holder);
  }

  bool broadcast_cancel(std::string key, std::function<void()> on_sent) override {
    const auto lock = book_.lock();
    if (!book_.among_replicas() || cancels_.size() >= kMostUnsentCancels) return false;
    cancels_.push_back(std::move(key));
    cancel_senders_.push_back(std::move(on_sent));
    doorbell_.ring();
    return true;
  }

 private:
  void post(const std::function<void()>& change) {
    const auto lock = book_.lock();
    change();
    doorbell_.ring();
  }

  void run() {
    block_signals();
    // The first exchange subscribes to the other replicas' cancels.
    bool reconnect = book_.among_replicas();
    Instant next_full_round = Clock::now();
    while (true) {
      const Doorbell::Cause cause =
          doorbell_.wait(store_->cancel_descriptor(), next_round(next_full_round));
      if (cause.readable && !deliver_cancels()) reconnect = true;
      if (stopping()) break;

      // Only a full round brings everything up to date after a failure.
      const bool full = !healthy_ || Clock::now() >= next_full_round;
      run_round(full ? Book::Round::kFull : Book::Round::kQuick, std::exchange(reconnect, false));
      if (full || !healthy_) {
        next_full_round = Clock::now() + (healthy_ ? pace::kFullRound : pace::kRetry);
      }
    }
    // It takes two rounds to give back a lease, or to send what waited behind a repeated batch.
    run_round(Book::Round::kFull, /*reconnect=*/false);
    if (healthy_) run_round(Book::Round::kFull, /*reconnect=*/false);
  }

  // Nothing while no policy has called for the store.
  std::optional<Instant> next_round(Instant next_full_round) {
    const auto lock = book_.lock();
    if (!healthy_) return next_full_round;
    if (book_.has_urgent()) return std::min(next_full_round, Clock::now() + pace::kQuickRound);
    if (book_.among_replicas() || book_.has_counters()) return next_full_round;
    return std::nullopt;
  }

  bool stopping() {
    const auto lock = book_.lock();
    return stopping_;
  }

  void run_round(Book::Round round, bool reconnect) {
    auto lock = book_.lock();
    Exchange exchange = book_.begin_round(round, Clock::now());
    exchange.cancels = std::exchange(cancels_, {});
    const std::vector<std::function<void()>> cancel_senders = std::exchange(cancel_senders_, {});
    std::vector<std::promise<absl::Status>> tests = std::exchange(tests_, {});
    const bool test = !tests.empty() || ((reconnect || !healthy_) && !stopping_);
    if (exchange.empty() && !test) return;

    lock.unlock();
    const absl::Status status = store_->exchange(exchange);
    lock.lock();
    book_.end_round(exchange, status, Clock::now());
    lock.unlock();

    note_health(status);
    for (const auto& on_sent : cancel_senders) on_sent();
    for (std::promise<absl::Status>& waiter : tests) waiter.set_value(status);
  }

  // A store that has never worked is left for prepare() to report.
  void note_health(const absl::Status& status) {
    if (has_worked_ && healthy_ && !status.ok()) {
      spdlog::error("{}; refusing the statements that depend on it", describe(status));
    } else if (has_worked_ && !healthy_ && status.ok()) {
      spdlog::info("the state store {} works again", store_->name());
    }
    healthy_ = status.ok();
    has_worked_ |= healthy_;
  }

  bool deliver_cancels() {
    absl::StatusOr<std::vector<std::string>> keys = store_->receive_cancels();
    if (!keys.ok()) return false;
    if (on_cancel_) {
      for (std::string& key : *keys) on_cancel_(std::move(key));
    }
    return true;
  }

  [[nodiscard]] std::string describe(const absl::Status& failure) const {
    return fmt::format("cannot use the state store {}: {}", store_->name(),
                       std::string(failure.message()));
  }

  const std::unique_ptr<Store> store_;
  const Doorbell doorbell_;
  const std::function<void(std::string)> on_cancel_;
  Book book_;

  // Work for the thread, under the book's lock.
  std::vector<std::string> cancels_;
  std::vector<std::function<void()>> cancel_senders_;
  std::vector<std::promise<absl::Status>> tests_;
  bool stopping_ = false;

  // The thread's own.
  bool healthy_ = true;
  bool has_worked_ = false;

  std::thread thread_;
};

absl::StatusOr<std::unique_ptr<Store>> make_store(const std::string& state) {
  if (!is_url(state)) return make_sqlite_store(state);
  absl::StatusOr<RedisUrl> url = parse_redis_url(state);
  if (!url.ok()) return url.status();
  return make_redis_store(*std::move(url));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ledger>> Ledger::open(Options options) {
  absl::StatusOr<std::unique_ptr<Store>> store = make_store(options.state);
  if (!store.ok()) return store.status();
  absl::StatusOr<Doorbell> doorbell = Doorbell::create();
  if (!doorbell.ok()) return doorbell.status();
  return std::make_unique<StoredLedger>(*std::move(store), *std::move(doorbell),
                                        std::move(options.on_cancel));
}

}  // namespace pgtether
