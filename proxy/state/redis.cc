#include "proxy/state/redis.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <hiredis/hiredis.h>
#include <sys/time.h>

#include <cerrno>
#include <span>

namespace pgtether {
namespace {

timeval to_timeval(Duration duration) {
  return {.tv_sec = duration.count() / 1000, .tv_usec = duration.count() % 1000 * 1000};
}

std::string to_text(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
  return reply.str == nullptr ? std::string() : std::string(reply.str, reply.len);
}

}  // namespace

void Redis::Free::operator()(redisContext* context) const { redisFree(context); }
void Redis::Free::operator()(redisReply* reply) const { freeReplyObject(reply); }

Redis::Redis(const RedisUrl& url, Duration patience)
    : patience_(patience),
      context_(redisConnectWithTimeout(url.host.c_str(), url.port, to_timeval(patience))) {
  if (!context_ || context_->err != 0) {
    fail(context_ ? context_->errstr : "out of memory");
    return;
  }
  // A command that pgtether starts must not inherit a connection that is logged in.
  fcntl(context_->fd, F_SETFD, FD_CLOEXEC);
  if (!check(redisSetTimeout(context_.get(), to_timeval(patience)))) return;
  // A subscriber never writes, so nothing else would show it that the server has gone.
  if (!check(redisEnableKeepAlive(context_.get()))) return;
  if (!url.user.empty() || !url.password.empty()) log_in(url);
  if (url.database != 0) call({"SELECT", std::to_string(url.database)});
}

void Redis::log_in(const RedisUrl& url) {
  call(url.user.empty() ? Command{"AUTH", url.password} : Command{"AUTH", url.user, url.password});
  // The server's own words can quote the command's arguments.
  if (!status_.ok() && context_->err == 0) {
    status_ = absl::UnauthenticatedError("Redis: the user or password was not accepted");
  }
}

void Redis::send(Command command) {
  if (!status_.ok()) return;
  std::vector<const char*> words;
  std::vector<std::size_t> lengths;
  words.reserve(command.size());
  lengths.reserve(command.size());
  for (const std::string_view word : command) {
    words.push_back(word.data());
    lengths.push_back(word.size());
  }
  check(redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(),
                               lengths.data()));
}

Redis::Reply Redis::receive() {
  void* reply = nullptr;
  if (!status_.ok() || !check(redisGetReply(context_.get(), &reply))) return {};
  return take(reply);
}

Redis::Reply Redis::call(Command command) {
  send(command);
  return receive();
}

std::vector<Redis::Reply> Redis::receive_pushed() {
  std::vector<Reply> replies;
  if (!status_.ok() || !check(redisBufferRead(context_.get()))) return replies;
  void* reply = nullptr;
  while (check(redisGetReplyFromReader(context_.get(), &reply)) && reply != nullptr) {
    replies.push_back(take(reply));
  }
  return replies;
}

int Redis::descriptor() const { return status_.ok() ? context_->fd : -1; }

Redis::Reply Redis::take(void* raw_reply) {
  const std::unique_ptr<redisReply, Free> reply(static_cast<redisReply*>(raw_reply));
  if (reply->type == REDIS_REPLY_ERROR) {
    fail(to_text(*reply));
    return {};
  }
  if (reply->type != REDIS_REPLY_ARRAY) return {to_text(*reply)};
  Reply elements;
  for (const redisReply* element : std::span(reply->element, reply->elements)) {
    elements.push_back(to_text(*element));
  }
  return elements;
}

bool Redis::check(int result) {
  if (result == REDIS_OK) return true;
  const bool timed_out = context_->err == REDIS_ERR_IO && errno == EAGAIN;
  fail(timed_out ? "no answer in " + to_string(patience_) : context_->errstr);
  return false;
}

void Redis::fail(std::string_view cause) {
  status_.Update(absl::UnavailableError(fmt::format("Redis: {}", cause)));
}

}  // namespace pgtether
