// get_results and cancel_query: the tools that take a continuation.

#include "proxy/mcp/result_tools.h"

#include <fmt/format.h>

#include <utility>

#include "proxy/mcp/tools.h"

namespace pgtether::mcp {
namespace {

std::variant<Operations::Bookmark, Error> redeem(const Call& call, bool reads_on) {
  auto granted = call.grant(nullptr);
  if (auto* error = std::get_if<Error>(&granted)) return std::move(*error);
  const auto& grant = std::get<net::Grant>(granted);
  auto found = call.service.operations.redeem(call.text("continuation"), grant);
  auto* bookmark = std::get_if<Operations::Bookmark>(&found);
  if (bookmark == nullptr || !reads_on) return found;
  return call.service.operations.follow(std::move(*bookmark), grant);
}

Async<Envelope> cancel_query(Call& call) {
  auto found = redeem(call, /*reads_on=*/false);
  if (auto* error = std::get_if<Error>(&found)) co_return Envelope::failure(std::move(*error));
  const auto& [operation, page] = std::get<Operations::Bookmark>(found);
  const bool was_running = !operation->finished();
  // The reply is all that names a file or a sandbox, so it must not be lost.
  if (operation->reply && !operation->reply->error) {
    Envelope made = call.service.operations.page(*operation, page);
    made.summary = "TOO LATE to cancel. " + made.summary;
    co_return made;
  }
  call.service.operations.cancel(*operation);
  co_return Envelope{
      .summary = was_running ? "The query is cancelled." : "The result is discarded.",
      .evidence = operation->evidence(page, true),
      .result = {{"state", was_running ? "cancelled" : "discarded"}}};
}

Parameter continuation_parameter() {
  return {"continuation", Parameter::Type::kText, "From an earlier result.", true};
}

}  // namespace

Async<Envelope> get_results(Call& call) {
  auto found = redeem(call, /*reads_on=*/true);
  if (auto* error = std::get_if<Error>(&found)) co_return Envelope::failure(std::move(*error));
  const Operations::Bookmark bookmark = std::get<Operations::Bookmark>(found);
  const Duration wanted = call.identity.policy().fetch_timeout;
  call.operation = bookmark.operation;
  co_await call.service.operations.await(*bookmark.operation, std::min(wanted, kLongestFetch));

  Envelope envelope = call.service.operations.page(*bookmark.operation, bookmark.page);
  if (wanted > kLongestFetch) {
    envelope.warnings.push_back(
        {"limit_lowered", fmt::format("fetch_timeout was lowered from {} to {}.", to_string(wanted),
                                      to_string(kLongestFetch))});
  }
  co_return envelope;
}

Tool get_results_tool() {
  return {.name = "get_results",
          .description =
              "Get the next page of a result, or wait for an async query. Pages never "
              "repeat or skip a row.",
          .parameters = {continuation_parameter()},
          .run = get_results,
          .uses_profile = false};
}

Tool cancel_query_tool() {
  return {.name = "cancel_query",
          .description = "Stop a running async query, or discard a finished result.",
          .parameters = {continuation_parameter()},
          .run = cancel_query,
          .uses_profile = false};
}

}  // namespace pgtether::mcp
