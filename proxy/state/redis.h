#pragma once

#include <absl/status/status.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/state/redis_url.h"
#include "rules/units.h"

struct redisContext;  // NOLINT(readability-identifier-naming)
struct redisReply;    // NOLINT(readability-identifier-naming)

namespace pgtether {

// A connection to Redis or Valkey. Its first error sticks and makes every later call do nothing, so
// a pipeline is written straight through and checked once.
class Redis {
 public:
  using Command = std::initializer_list<std::string_view>;
  // A single value or the elements of an array, as text. Nil is an empty string.
  using Reply = std::vector<std::string>;

  // Connects, logs in and selects the database. `patience` bounds each wait on the socket.
  Redis(const RedisUrl& url, Duration patience);

  // Commands are held back until a reply is asked for.
  void send(Command command);
  // Empty after an error.
  Reply receive();
  Reply call(Command command);

  // For a subscriber whose descriptor() is readable: the messages that have arrived whole.
  std::vector<Reply> receive_pushed();

  [[nodiscard]] int descriptor() const;
  [[nodiscard]] const absl::Status& status() const { return status_; }

 private:
  struct Free {
    void operator()(redisContext* context) const;
    void operator()(redisReply* reply) const;
  };

  void log_in(const RedisUrl& url);
  Reply take(void* raw_reply);
  bool check(int result);
  void fail(std::string_view cause);

  Duration patience_;
  absl::Status status_;
  std::unique_ptr<redisContext, Free> context_;
};

}  // namespace pgtether
