#include "proxy/state/redis_store.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <optional>
#include <random>
#include <utility>

#include "proxy/state/pace.h"
#include "proxy/state/redis.h"
#include "proxy/state/redis_scripts.h"

namespace pgtether {
namespace {

constexpr Duration kPatience = std::chrono::seconds(1);

std::string text(std::uint64_t number) { return std::to_string(number); }
std::string text(Duration duration) { return std::to_string(duration.count()); }

std::string random_replica_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

// False unless the reply is just so many numbers. Nil stands for zero.
bool read_numbers(const Redis::Reply& reply, std::initializer_list<std::uint64_t*> numbers) {
  if (reply.size() != numbers.size()) return false;
  auto element = reply.begin();
  for (std::uint64_t* number : numbers) {
    *number = 0;
    if (!element->empty() && !absl::SimpleAtoi(*element, number)) return false;
    ++element;
  }
  return true;
}

class RedisStore final : public Store {
 public:
  explicit RedisStore(RedisUrl url)
      : url_(std::move(url)),
        // Channels, unlike keys, are common to all databases of a server.
        cancel_channel_(fmt::format("{}:cancel:{}", kRedisPrefix, url_.database)) {}

  [[nodiscard]] std::string name() const override { return to_string(url_); }
  [[nodiscard]] bool spans_replicas() const override { return true; }

  absl::Status exchange(Exchange& exchange) override {
    if (commands_) {
      if (transact(exchange).ok()) return absl::OkStatus();
      // The server may only have closed an idle connection or dropped its scripts. Cancels are not
      // sent twice, because the second might find another statement running.
      exchange.cancels.clear();
    }
    absl::Status status = connect();
    if (status.ok()) status = transact(exchange);
    if (!status.ok()) disconnect();
    return status;
  }

  [[nodiscard]] int cancel_descriptor() const override {
    return subscriber_ ? subscriber_->descriptor() : -1;
  }

  absl::StatusOr<std::vector<std::string>> receive_cancels() override {
    std::vector<std::string> keys;
    if (!subscriber_) return keys;
    // Each is "message", the channel, and the sender's name followed by the key.
    for (const Redis::Reply& push : subscriber_->receive_pushed()) {
      if (push.size() == 3 && push[2].size() > replica_.size() && !push[2].starts_with(replica_)) {
        keys.push_back(push[2].substr(replica_.size()));
      }
    }
    if (absl::Status status = subscriber_->status(); !status.ok()) {
      disconnect();
      return status;
    }
    return keys;
  }

 private:
  absl::Status connect() {
    commands_.emplace(url_, kPatience);
    add_usage_ = load(redis_scripts::kAddUsage);
    renew_lease_ = load(redis_scripts::kRenewLease);
    if (!commands_->status().ok()) return commands_->status();
    subscriber_.emplace(url_, kPatience);
    subscriber_->call({"SUBSCRIBE", cancel_channel_});
    return subscriber_->status();
  }

  void disconnect() {
    commands_.reset();
    subscriber_.reset();
  }

  // Gives the digest by which the script is called.
  std::string load(std::string_view script) {
    const Redis::Reply reply = commands_->call({"SCRIPT", "LOAD", script});
    return reply.empty() ? std::string() : reply.front();
  }

  absl::Status transact(Exchange& exchange) {
    if (exchange.empty()) commands_->call({"PING"});
    for (const std::string& key : exchange.cancels) {
      commands_->send({"PUBLISH", cancel_channel_, replica_ + key});
    }
    for (const CounterUpdate& update : exchange.counters) send(update, exchange.now);
    for (const LeaseUpdate& update : exchange.leases) send(update);

    bool understood = true;
    for (std::size_t i = 0; i < exchange.cancels.size(); ++i) commands_->receive();
    for (CounterUpdate& update : exchange.counters) {
      Amounts& total = update.total;
      understood &= read_numbers(commands_->receive(),
                                 {&total.statements, &total.rows, &total.bytes, &total.time_us});
    }
    for (LeaseUpdate& update : exchange.leases) {
      understood &= read_numbers(commands_->receive(), {&update.granted});
    }
    if (understood || !commands_->status().ok()) return commands_->status();
    return absl::DataLossError("Redis: a key of pgtether's holds something other than counts");
  }

  void send(const CounterUpdate& update, WallTime now) {
    const std::string key = fmt::format("{}:usage:{}:{}:{}", kRedisPrefix, update.per.count(),
                                        update.window_end.time_since_epoch().count(), update.owner);
    const Amounts& added = update.batch.amounts;
    // No batch has the number 0, so the script only reads.
    const std::uint64_t batch = added.empty() ? 0 : update.batch.number;
    commands_->send({"EVALSHA", add_usage_, "1", key, replica_, text(batch),
                     text(update.window_end - now + kWindowGrace), text(added.statements),
                     text(added.rows), text(added.bytes), text(added.time_us)});
  }

  void send(const LeaseUpdate& update) {
    const std::string key = fmt::format("{}:slots:{}", kRedisPrefix, update.principal);
    commands_->send({"EVALSHA", renew_lease_, "1", key, replica_, text(update.limit),
                     text(update.holding), text(update.wanted), text(pace::kLease),
                     text(pace::kTurn)});
  }

  const RedisUrl url_;
  const std::string cancel_channel_;
  const std::string replica_ = random_replica_name();

  // Both or neither. A connection that has subscribed can do nothing else.
  std::optional<Redis> commands_;
  std::optional<Redis> subscriber_;
  std::string add_usage_;
  std::string renew_lease_;
};

}  // namespace

std::unique_ptr<Store> make_redis_store(RedisUrl url) {
  return std::make_unique<RedisStore>(std::move(url));
}

}  // namespace pgtether
