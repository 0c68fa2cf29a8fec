#include "proxy/mcp/exports/job.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <chrono>
#include <optional>
#include <utility>

namespace pgtether::mcp::exports {
namespace {

// Lets the session's own deadline, which starts later, be the one to stop a slow statement.
constexpr std::chrono::seconds kGrace{1};

// The session knows the export's budgets by the names of those that they replace.
Envelope failed(Error error, Operation& operation) {
  const bool is_timeout = error.is(Code::kStatementTimeout);
  if (is_timeout || error.is(Code::kRowLimit) || error.is(Code::kByteLimit) ||
      error.is(Code::kRowTooWide)) {
    const Limit<Duration> limit = operation.policy().export_timeout;
    if (is_timeout && limit) error.message = statement_timeout(*limit).message;
    absl::StrReplaceAll({{"max_rows", "export_max_rows"},
                         {"max_catalog_rows", "export_max_rows"},
                         {"max_bytes", "export_max_bytes"},
                         {"statement_timeout", "export_timeout"}},
                        &error.message);
    error.hint = "No file was made. Export the result in parts, or ask the user for more.";
  }
  operation.outcome.error = error;
  return Envelope::failure(std::move(error));
}

Json columns_of(const Outcome& outcome, const Encoder& encoder) {
  Json columns = Json::array();
  for (std::size_t index = 0; index < outcome.types.size(); ++index) {
    Json entry = {{"name", outcome.columns[index].name}, {"type", outcome.types[index]}};
    encoder.describe(index, entry);
    columns.push_back(std::move(entry));
  }
  return columns;
}

// The steps from an operation's statement to a file that has its name.
class Filling {
 public:
  Filling(Transfer& transfer, FileSink& sink, Connections& connections, Operation& operation)
      : transfer_(transfer), sink_(sink), connections_(connections), operation_(operation) {}

  Async<Failure> run_within(Limit<Duration> limit) {
    net::Loop& loop = connections_.worker().loop();
    net::Wakeup late;
    net::Timer timer(loop);
    if (limit) timer.start(*limit + kGrace, late.callback());
    const std::optional<bool> filled = co_await net::unless(late, fill_or_discard());
    // A failure stands, however long the link takes to clean up after it.
    if (filled.has_value() || failure_) co_return failure_;
    Error error = Error::of(statement_timeout(*limit));
    error.details["phase"] = phase();
    error.details["usable_result"] = false;
    co_return error;
  }

 private:
  Async<Failure> fill() {
    Failure failure = co_await transfer_.open();
    if (failure) co_return failure;
    const Order& order = operation_.order;
    reading_ = true;
    co_await read(connections_, order.grant, order.statement, sink_, operation_.outcome);
    reading_ = false;
    failure = co_await sink_.finish(operation_.outcome);
    if (failure) co_return failure;
    co_return co_await transfer_.publish();
  }

  Async<bool> fill_or_discard() {
    failure_ = co_await fill();
    if (failure_) co_await transfer_.discard();
    co_return !failure_;
  }

  [[nodiscard]] std::string_view phase() const {
    if (!reading_ || sink_.is_full()) return "delivering";
    return operation_.outcome.rows > 0 ? "streaming" : "executing";
  }

  Transfer& transfer_;
  FileSink& sink_;
  Connections& connections_;
  Operation& operation_;
  bool reading_ = false;
  Failure failure_;
};

}  // namespace

Async<Envelope> run(Threads& threads, Target target, Connections& connections,
                    Operation& operation) {
  if (target.path.empty()) target.path = operation.id + std::string(target.format.extension);
  net::Loop& loop = connections.worker().loop();
  const Policy& policy = operation.policy();
  Transfer transfer(loop, threads, operation.order.grant.principal()->name, *target.link,
                    target.path);
  FileSink sink(transfer, target.format.make_encoder, policy.export_max_bytes);
  Filling filling(transfer, sink, connections, operation);
  Failure failure = co_await filling.run_within(policy.export_timeout);
  if (failure) co_return failed(*std::move(failure), operation);

  // Nothing waits from here on, so no cancel can come between keeping the file and saying so.
  const std::uint64_t rows = operation.outcome.rows;
  const std::string destination = target.link->url + target.path;
  co_return Envelope{.summary = fmt::format("Exported {} row{}, the complete result, to {}.", rows,
                                            rows == 1 ? "" : "s", destination),
                     .result = {{"state", "done"},
                                {"is_complete", true},
                                {"destination", destination},
                                {"format", target.format.name},
                                {"total_rows", rows},
                                {"bytes", transfer.written().value},
                                {"sha256", transfer.keep()},
                                {"columns", columns_of(operation.outcome, sink.encoder())}}};
}

}  // namespace pgtether::mcp::exports
