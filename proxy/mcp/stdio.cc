// The stdio transport: one message to a line.

#include <sched.h>

#include <utility>

#include "proxy/mcp/rpc.h"
#include "proxy/mcp/transports.h"
#include "proxy/net/standard_streams.h"
#include "proxy/net/vigil.h"

namespace pgtether::mcp {
namespace {

// No more is read while this much waits for the client to read it.
constexpr Bytes kMaxBacklog = megabytes(16);
constexpr Bytes kWorthTwoWrites = kilobytes(32);
// For calls that came just ahead of the input's end, as in `echo … | pgtether mcp`.
constexpr Duration kPartingTime = std::chrono::seconds(1);

bool may_use_several_cores() {
  cpu_set_t cores{};
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 && CPU_COUNT(&cores) > 1;
}

class StdioServer {
 public:
  explicit StdioServer(net::Worker& worker)
      : worker_(worker), streams_(worker.loop()), dispatcher_(worker) {}

  Task serve() {
    while (true) {
      co_await streams_.until_backlog(kMaxBacklog.value);
      std::string_view input = co_await streams_.read();
      if (input.empty()) break;
      while (!input.empty()) {
        const std::size_t end = input.find('\n');
        gather(protocol::take(input, end));
        if (!protocol::take(input, 1).empty()) end_line();
      }
    }
    end_line();
    [[maybe_unused]] const absl::Status parted =
        co_await net::within(worker_.loop(), kPartingTime, finish_calls());
  }

 private:
  void gather(std::string_view piece) {
    line_size_ += piece.size();
    if (line_size_ <= kMaxRequestSize.value) line_.append(piece);
  }

  void end_line() {
    const std::string line = std::exchange(line_, {});
    const bool too_long = std::exchange(line_size_, 0) > kMaxRequestSize.value;
    if (!too_long && line.find_first_not_of(" \t\r") == std::string::npos) return;
    absl::StatusOr<Json> message =
        too_long ? absl::OutOfRangeError("it exceeds " + to_string(kMaxRequestSize))
                 : parse_json(line);
    if (message.ok()) {
      worker_.spawn(answer(*std::move(message)));
    } else {
      send(unreadable(message.status()).line());
    }
  }

  Task answer(Json message) {
    const Channel channel{.identity = Identity::only(worker_.runtime()),
                          .notify = [this](std::string_view line) { send(std::string(line)); }};
    ++running_;
    vigil_.note_request(net::now());
    if (!polling_) poll();
    Response response = co_await dispatcher_.answer(channel, std::move(message));
    if (!response.start.empty()) respond(std::move(response));
    if (--running_ == 0 && on_all_answered_) worker_.loop().post(on_all_answered_);
    vigil_.note_reply(net::now());
    if (!polling_) poll();
  }

  // A loop that has work posted does not sleep. Each call needs a core for the server.
  void poll() {
    polling_ = has_spare_core_ && running_ <= 1 && vigil_.lasts(net::now());
    if (polling_) worker_.loop().post([this] { poll(); });
  }

  void respond(Response response) {
    if (response.start.size() < kWorthTwoWrites.value) {
      send(std::move(response).line());
    } else {
      streams_.write(response.start);
      send(response.ending());
    }
  }

  void send(std::string line) { streams_.write(line += '\n'); }

  Async<absl::Status> finish_calls() {
    net::Wakeup answered;
    on_all_answered_ = answered.callback();
    if (running_ > 0) co_await answered;
    co_return absl::OkStatus();
  }

  net::Worker& worker_;
  net::StandardStreams streams_;
  Dispatcher dispatcher_;
  std::string line_;
  std::size_t line_size_ = 0;
  std::size_t running_ = 0;
  net::Callback on_all_answered_;
  net::Vigil vigil_;
  const bool has_spare_core_ = may_use_several_cores();
  bool polling_ = false;
};

}  // namespace

Task serve_stdio(net::Worker& worker, std::function<void()> on_end) {
  StdioServer server(worker);
  co_await server.serve();
  on_end();
  // Calls and sessions that are still ending need `server`.
  co_await std::suspend_always();
}

}  // namespace pgtether::mcp
