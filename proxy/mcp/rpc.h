#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/mcp/call.h"
#include "proxy/mcp/tools.h"

// JSON-RPC, and the revisions of MCP: those that begin with `initialize`, and the stateless one.
namespace pgtether::mcp {

inline constexpr std::string_view kStatelessRevision = "2026-07-28";
inline constexpr std::size_t kMaxCallsAtOnce = 256;

enum class RpcError : std::int16_t {
  kParse = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kHeaderMismatch = -32020,
  kUnsupportedRevision = -32022,
};

struct Response {
  static Response failure(const Json& id, RpcError code, std::string_view message, Json data = {});

  // The rest of the line. It is made apart, so that a client can read a long start meanwhile.
  [[nodiscard]] std::string ending() const;
  [[nodiscard]] std::string line() && { return std::move(start += ending()); }

  // Of one line of JSON. Empty for a notification, and for a request that was cancelled.
  std::string start;
  std::optional<RpcError> error;
  bool cancelled = false;
  // Where a tool's envelope begins in `start`, which it ends. Without one, `start` is the line.
  std::optional<std::size_t> envelope_at;
};

// Where a message came from.
struct Channel {
  Identity identity;
  // Tells one client's request ids from another's of the same principal.
  std::string session;
  // Sends a notification ahead of the response.
  std::function<void(std::string_view)> notify;
};

// The revision that a stateless request names, or null.
const Json& revision_of(const Json& message);
bool is_stateless(const Json& message);
bool is_initialize_revision(std::string_view revision);

Response unsupported_revision(const Json& id, std::string_view revision);
Response missing_meta(const Json& id);
Response unreadable(const absl::Status& cause);

class Dispatcher {
 public:
  explicit Dispatcher(net::Worker& worker) : service_(worker) { service_.sandboxes.start(); }

  // Abandoning it cancels the request. `channel` must outlive it.
  Async<Response> answer(const Channel& channel, Json message);

 private:
  Async<Response> answer_one(const Channel& channel, Json& message);
  Async<Response> call_tool(const Channel& channel, Json& message);
  void cancel(const Channel& channel, const Json& id);
  std::shared_ptr<const std::vector<Tool>> tools_of(const Identity& identity);

  // The tools that a principal had at its last call, and all else that they depend on.
  struct Toolbox {
    std::weak_ptr<net::Runtime> runtime;
    std::optional<IpAddress> address;
    std::shared_ptr<const std::vector<Tool>> tools;
  };

  Service service_;
  std::map<std::string, Toolbox> toolboxes_;
  // By principal, then by session and request id: what interrupts each running call.
  std::map<std::string, std::multimap<std::string, net::Callback>> running_;
};

}  // namespace pgtether::mcp
