#include "proxy/state/receipt_store.h"

#include <fmt/format.h>

#include <chrono>
#include <optional>
#include <utility>

#include "proxy/state/redis.h"
#include "proxy/state/redis_scripts.h"
#include "proxy/state/redis_store.h"
#include "proxy/state/sqlite.h"
#include "proxy/state/sqlite_store.h"

namespace pgtether {
namespace {

class SqliteReceipts final : public ReceiptStore {
 public:
  explicit SqliteReceipts(std::string path) : path_(std::move(path)) {}

  absl::StatusOr<std::string> get(std::string_view key) override {
    if (absl::Status status = open(); !status.ok()) return status;
    return checked(file_->text(kGet, {key, now_ms()}));
  }

  absl::StatusOr<bool> replace(std::string_view key, std::string_view expected,
                               std::string_view next, Duration lifetime) override {
    if (absl::Status status = open(); !status.ok()) return status;
    const std::int64_t now = now_ms();
    file_->run("BEGIN IMMEDIATE");
    file_->run("DELETE FROM receipts WHERE expires_ms <= ?", {now});
    const bool as_expected = file_->text(kGet, {key, now}) == expected;
    if (as_expected && next.empty()) {
      file_->run("DELETE FROM receipts WHERE key = ?", {key});
    } else if (as_expected) {
      file_->run("REPLACE INTO receipts VALUES (?, ?, ?)", {key, next, now + lifetime.count()});
    }
    file_->run("COMMIT");
    return checked(as_expected);
  }

 private:
  static constexpr std::string_view kGet =
      "SELECT record FROM receipts WHERE key = ? AND expires_ms > ?";

  static std::int64_t now_ms() {
    const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    return now.time_since_epoch().count();
  }

  absl::Status open() {
    if (file_) return absl::OkStatus();
    if (absl::Status status = open_state_file(path_, file_); !status.ok()) {
      file_.reset();
      return status;
    }
    // A record that a loss of power took back would let its write run twice.
    file_->run("PRAGMA synchronous = FULL");
    file_->run(
        "CREATE TABLE IF NOT EXISTS receipts "
        "(key TEXT PRIMARY KEY, record TEXT NOT NULL, expires_ms INTEGER NOT NULL)");
    file_->run("CREATE INDEX IF NOT EXISTS receipts_by_expiry ON receipts (expires_ms)");
    return absl::OkStatus();
  }

  template <typename T>
  absl::StatusOr<T> checked(T value) {
    absl::Status status = file_->status();
    if (status.ok()) return value;
    file_.reset();
    return status;
  }

  const std::string path_;
  std::optional<Sqlite> file_;
};

class RedisReceipts final : public ReceiptStore {
 public:
  explicit RedisReceipts(RedisUrl url) : url_(std::move(url)) {}

  absl::StatusOr<std::string> get(std::string_view key) override {
    return call({"GET", name_of(key)});
  }

  absl::StatusOr<bool> replace(std::string_view key, std::string_view expected,
                               std::string_view next, Duration lifetime) override {
    const absl::StatusOr<std::string> reply =
        call({"EVAL", redis_scripts::kReplaceReceipt, "1", name_of(key), expected, next,
              std::to_string(lifetime.count())});
    if (!reply.ok()) return reply.status();
    return *reply == "1";
  }

 private:
  static constexpr Duration kPatience = std::chrono::seconds(2);

  static std::string name_of(std::string_view key) {
    return fmt::format("{}:receipt:{}", kRedisPrefix, key);
  }

  absl::StatusOr<std::string> call(Redis::Command command) {
    Redis::Reply reply;
    if (redis_) reply = redis_->call(command);
    // The server may only have closed an idle connection. Both commands bear repeating.
    if (!redis_ || !redis_->status().ok()) reply = redis_.emplace(url_, kPatience).call(command);
    if (!redis_->status().ok()) return redis_->status();
    return reply.empty() ? std::string() : reply.front();
  }

  const RedisUrl url_;
  std::optional<Redis> redis_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ReceiptStore>> ReceiptStore::at(const std::string& state) {
  if (!is_url(state)) return std::make_unique<SqliteReceipts>(state);
  absl::StatusOr<RedisUrl> url = parse_redis_url(state);
  if (!url.ok()) return url.status();
  return std::make_unique<RedisReceipts>(*std::move(url));
}

}  // namespace pgtether
