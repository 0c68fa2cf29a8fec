#include "proxy/mcp/rpc.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/wording.h"

namespace pgtether::mcp {
namespace {

// Newest first.
constexpr auto kInitializeRevisions =
    std::to_array<std::string_view>({"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"});
constexpr std::size_t kLongestBatch = 100;

constexpr std::string_view kInstructions =
    "PostgreSQL behind budgets on rows, bytes and time. Start with describe_schema. Compute totals "
    "and rankings in SQL: a result whose is_complete is false is only a part. On an error, follow "
    "its hint and detailHandles.";
constexpr std::string_view kServerInfo = R"({"name":"pgtether","version":")" PGTETHER_VERSION "\"}";

const Json& meta_of(const Json& message) { return member(member(message, "params"), "_meta"); }

Json supported_revisions() {
  Json revisions = kInitializeRevisions;
  revisions.insert(revisions.begin(), kStatelessRevision);
  return revisions;
}

// Up to the result's own members.
std::string begin_success(const Json& request) {
  std::string text = R"({"jsonrpc":"2.0","id":)";
  append_json(text, member(request, "id"));
  text += R"(,"result":{)";
  if (!revision_of(request).is_null()) {
    text += fmt::format(
        R"("resultType":"complete","_meta":{{"io.modelcontextprotocol/serverInfo":{}}},)",
        kServerInfo);
  }
  return text;
}

Response success_of_call(const Json& request, const Envelope& envelope) {
  Response response{begin_success(request)};
  response.start += envelope.error ? R"("isError":true)" : R"("isError":false)";
  response.start += R"(,"structuredContent":)";
  response.envelope_at = response.start.size();
  envelope.append_to(response.start);
  return response;
}

Response success_with(const Json& request, Json result) {
  // The lists depend on the caller, and a reload can change them.
  if (!revision_of(request).is_null())
    result.update({{"ttlMs", 60'000}, {"cacheScope", "private"}});
  return {begin_success(request) + dump(result).substr(1) + '}'};
}

Json introduction() {
  return {{"capabilities", {{"tools", Json::object()}}}, {"instructions", kInstructions}};
}

Response initialize(const Json& request) {
  const std::string_view asked = text_of(member(member(request, "params"), "protocolVersion"));
  Json result = introduction();
  result["protocolVersion"] = is_initialize_revision(asked) ? asked : kInitializeRevisions.front();
  result["serverInfo"] = *parse_json(kServerInfo);
  return success_with(request, std::move(result));
}

Response discover(const Json& request) {
  Json result = introduction();
  result["supportedVersions"] = supported_revisions();
  return success_with(request, std::move(result));
}

Response list_tools(const Json& request, const std::vector<Tool>& offered,
                    const Identity& identity) {
  if (!member(member(request, "params"), "cursor").is_null()) {
    return Response::failure(member(request, "id"), RpcError::kInvalidParams,
                             "the list has one page, so no cursor is valid");
  }
  Json tools = Json::array();
  for (const Tool& tool : offered) tools.push_back(describe(tool, identity));
  return success_with(request, {{"tools", std::move(tools)}});
}

std::optional<Response> check_stateless(const Json& request) {
  const Json& id = member(request, "id");
  const Json& revision = revision_of(request);
  if (revision.is_string() && text_of(revision) != kStatelessRevision) {
    return unsupported_revision(id, text_of(revision));
  }
  if (revision.is_string() &&
      member(meta_of(request), "io.modelcontextprotocol/clientCapabilities").is_object()) {
    return std::nullopt;
  }
  return missing_meta(id);
}

Task report_progress(net::Loop& loop, const Channel& channel, Json token, const Call& call) {
  for (int seconds = 1;; ++seconds) {
    co_await net::sleep(loop, std::chrono::seconds(1));
    std::string message = fmt::format("running for {} s", seconds);
    if (const auto operation = call.operation.lock()) {
      message += fmt::format(", {} rows read", operation->outcome.rows);
    }
    channel.notify(dump(
        {{"jsonrpc", "2.0"},
         {"method", "notifications/progress"},
         {"params", {{"progressToken", token}, {"progress", seconds}, {"message", message}}}}));
  }
}

bool is_id(const Json& value) { return value.is_string() || value.is_number(); }

}  // namespace

Response Response::failure(const Json& id, RpcError code, std::string_view message, Json data) {
  Json error = {{"code", static_cast<int>(code)}, {"message", message}};
  if (!data.is_null()) error["data"] = std::move(data);
  return {dump({{"jsonrpc", "2.0"}, {"id", is_id(id) ? id : Json()}, {"error", std::move(error)}}),
          code};
}

// Some clients show the model only the structure, and some only the text.
std::string Response::ending() const {
  if (!envelope_at) return "";
  const std::string_view envelope = std::string_view(start).substr(*envelope_at);
  std::string text;
  text.reserve(envelope.size() * 5 / 4 + 128);
  append_quoted(text.append(R"(,"content":[{"type":"text","text":)"), envelope);
  text += "}]}}";
  return text;
}

const Json& revision_of(const Json& message) {
  return member(meta_of(message), "io.modelcontextprotocol/protocolVersion");
}

bool is_stateless(const Json& message) {
  return !revision_of(message).is_null() || text_of(member(message, "method")) == "server/discover";
}

bool is_initialize_revision(std::string_view revision) {
  return std::ranges::count(kInitializeRevisions, revision) > 0;
}

Response unsupported_revision(const Json& id, std::string_view revision) {
  return Response::failure(id, RpcError::kUnsupportedRevision, "Unsupported protocol version",
                           {{"supported", supported_revisions()}, {"requested", brief(revision)}});
}

Response missing_meta(const Json& id) {
  return Response::failure(id, RpcError::kInvalidParams,
                           "_meta needs io.modelcontextprotocol/protocolVersion and "
                           "io.modelcontextprotocol/clientCapabilities");
}

Response unreadable(const absl::Status& cause) {
  return Response::failure(nullptr, RpcError::kParse,
                           "cannot read the message: " + std::string(cause.message()));
}

Async<Response> Dispatcher::answer(const Channel& channel, Json message) {
  if (!message.is_array()) co_return co_await answer_one(channel, message);

  // Only the revision of March 2025 has batches.
  if (message.empty() || message.size() > kLongestBatch) {
    co_return Response::failure(nullptr, RpcError::kInvalidRequest,
                                fmt::format("a batch holds 1 to {} messages", kLongestBatch));
  }
  if (std::ranges::any_of(message, is_stateless)) {
    co_return Response::failure(nullptr, RpcError::kInvalidRequest,
                                "a stateless request cannot be part of a batch");
  }
  std::string text;
  bool cancelled = false;
  for (Json& item : message) {
    Response response = co_await answer_one(channel, item);
    cancelled |= response.cancelled;
    if (response.start.empty()) continue;
    text.append(text.empty() ? "[" : ",").append(std::move(response).line());
  }
  co_return text.empty() ? Response{.cancelled = cancelled} : Response{text + "]"};
}

Async<Response> Dispatcher::answer_one(const Channel& channel, Json& message) {
  const Json& id = member(message, "id");
  const std::string_view method = text_of(member(message, "method"));
  // The server asks nothing, so no answer is awaited.
  if (method.empty() && (message.contains("result") || message.contains("error"))) {
    co_return Response();
  }
  if (method.empty() || text_of(member(message, "jsonrpc")) != "2.0" ||
      (message.contains("id") && !is_id(id))) {
    co_return Response::failure(id, RpcError::kInvalidRequest,
                                R"(a request needs "jsonrpc": "2.0", a method, and a string or )"
                                "number as its id");
  }
  if (id.is_null()) {
    if (method == "notifications/cancelled") {
      cancel(channel, member(member(message, "params"), "requestId"));
    }
    co_return Response();
  }

  const bool stateless = is_stateless(message);
  if (stateless) {
    if (std::optional<Response> refusal = check_stateless(message)) co_return *std::move(refusal);
  }
  if (method == "tools/call") co_return co_await call_tool(channel, message);
  if (method == "tools/list") {
    co_return list_tools(message, *tools_of(channel.identity), channel.identity);
  }
  if (method == "server/discover") co_return discover(message);
  if (method == "initialize" && !stateless) co_return initialize(message);
  if (method == "ping" && !stateless) co_return success_with(message, Json::object());
  co_return Response::failure(id, RpcError::kMethodNotFound,
                              "Method not found: " + config::quote(method));
}

Async<Response> Dispatcher::call_tool(const Channel& channel, Json& message) {
  const Json& id = member(message, "id");
  const std::string_view name = text_of(member(member(message, "params"), "name"));
  const std::shared_ptr<const std::vector<Tool>> tools = tools_of(channel.identity);
  const auto tool = std::ranges::find(*tools, name, &Tool::name);
  if (tool == tools->end()) {
    co_return Response::failure(id, RpcError::kInvalidParams,
                                "Unknown tool: " + config::quote(name));
  }
  auto& running = running_[channel.identity.principal->name];
  if (running.size() >= kMaxCallsAtOnce) {
    const Envelope busy = Envelope::failure(Error::from_adapter_trip(
        {Code::kConcurrencyLimit,
         fmt::format("{} calls are running already; wait for their answers", kMaxCallsAtOnce)}));
    record_adapter_trip(service_.worker, *channel.identity.principal, busy.error, "");
    co_return success_of_call(message, busy);
  }

  net::Loop& loop = service_.worker.loop();
  net::Wakeup cancelled;
  const auto entry = running.emplace(channel.session + dump(id), cancelled.callback());
  const absl::Cleanup forget = [&] { running.erase(entry); };

  Call call{service_, channel.identity, std::move(message["params"]["arguments"])};
  std::optional<Task> progress;
  if (const Json& token = member(meta_of(message), "progressToken"); is_id(token)) {
    progress.emplace(report_progress(loop, channel, token, call));
  }
  const std::optional<Envelope> envelope = co_await net::unless(cancelled, invoke(*tool, call));
  co_return envelope ? success_of_call(message, *envelope) : Response{.cancelled = true};
}

std::shared_ptr<const std::vector<Tool>> Dispatcher::tools_of(const Identity& identity) {
  Toolbox& box = toolboxes_[identity.principal->name];
  if (box.runtime.lock() != identity.runtime || box.address != identity.address) {
    box = {identity.runtime, identity.address,
           std::make_shared<const std::vector<Tool>>(tools_for(identity))};
  }
  return box.tools;
}

void Dispatcher::cancel(const Channel& channel, const Json& id) {
  const auto [first, last] =
      running_[channel.identity.principal->name].equal_range(channel.session + dump(id));
  for (auto entry = first; entry != last; ++entry) service_.worker.loop().post(entry->second);
}

}  // namespace pgtether::mcp
