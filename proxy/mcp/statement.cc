#include "proxy/mcp/statement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "protocol/frontend.h"
#include "proxy/mcp/parameters.h"

namespace pgtether::mcp {
namespace {

namespace backend = protocol::backend;
namespace frontend = protocol::frontend;
using protocol::Diagnostic;

// Sorts the messages of one result into a sink and an outcome.
class ResultReader {
 public:
  ResultReader(net::LocalClient& client, RowSink& sink, Outcome& outcome, Sequel sequel)
      : client_(client), sink_(sink), outcome_(outcome), sequel_(sequel) {}

  net::LocalClient::Listener listener() {
    return [this](char type, std::string_view body) { on_message(type, body); };
  }
  [[nodiscard]] bool stopped() const { return stopped_; }

  std::vector<std::uint32_t> parameter_types;

 private:
  void on_message(char type, std::string_view body) {
    if (stopped_) return;
    if (type == backend::kDataRow) {
      on_row(body);
    } else if (type == backend::kRowDescription) {
      outcome_.columns = backend::decode_row_description(body);
    } else if (type == backend::kParameterDescription) {
      parameter_types = backend::decode_parameter_description(body);
    } else if (type == backend::kCommandComplete) {
      on_completion(body);
    } else if (type == backend::kNoticeResponse) {
      on_notice(body);
    } else if (type == backend::kCopyOutResponse || type == backend::kCopyInResponse) {
      outcome_.error = Error::of(Fault::kInvalidArgument,
                                 "COPY has no stream to use here; use SELECT or INSERT");
      // A cancel would not do: a COPY that reads has swallowed the Sync.
      stopped_ = true;
      client_.hang_up();
    }
  }

  void on_row(std::string_view body) {
    backend::decode_data_row(body, row_);
    if (!sink_.take(outcome_.columns, row_)) {
      stop();
      return;
    }
    ++outcome_.rows;
    outcome_.row_bytes += Bytes{protocol::kHeaderSize + body.size()};
  }

  void on_completion(std::string_view body) {
    outcome_.tag = protocol::Reader(body).cstring();
    const auto is_named = [](const Column& column) { return !type_name(column.type).empty(); };
    if (sequel_ == Sequel::kRollback && std::ranges::all_of(outcome_.columns, is_named)) {
      client_.take_leave();
    }
  }

  void on_notice(std::string_view body) {
    constexpr std::size_t kMostNotices = 5;
    if (outcome_.notices.size() > kMostNotices) return;
    const bool too_many = outcome_.notices.size() == kMostNotices;
    outcome_.notices.push_back({"server_notice", too_many
                                                     ? "Further notices are left out."
                                                     : brief(Diagnostic::decode(body).message())});
  }

  void stop() {
    stopped_ = true;
    client_.cancel();
  }

  net::LocalClient& client_;
  RowSink& sink_;
  Outcome& outcome_;
  Sequel sequel_;
  Row row_;
  bool stopped_ = false;
};

std::string bind_and_run(const Arguments& values) {
  const std::string arguments = frontend::text_arguments(values);
  return encode(frontend::Bind{.arguments = arguments}) +
         frontend::describe(frontend::Target::kPortal, "") + encode(frontend::Execute{}) +
         frontend::sync();
}

void place(Error& error, const Statement& statement, const Outcome& outcome) {
  if (error.details.contains("position")) {
    const auto position = error.details["position"].get<std::ptrdiff_t>();
    error.details["position"] =
        std::max<std::ptrdiff_t>(position - std::ssize(statement.prefix), 1);
  }
  const bool queued = error.is(Code::kConcurrencyLimit);
  if (!queued && error.category != "timeout") return;
  error.details["phase"] = queued ? "queued" : outcome.rows > 0 ? "streaming" : "executing";
  error.details["usable_result"] = false;
}

void keep_first(std::string& place, const std::vector<std::string>& values) {
  if (place.empty() && !values.empty()) place = values.front();
}

}  // namespace

// The transaction has to end first, since a trip has aborted it.
Task name_types(Connection& connection, Outcome& outcome) {
  std::vector<std::uint32_t> unknown;
  for (const Column& column : outcome.columns) {
    if (outcome.types.emplace_back(type_name(column.type)).empty()) unknown.push_back(column.type);
  }
  if (unknown.empty()) co_return;

  if (connection.client().in_block()) connection.client().send_aside("ROLLBACK");
  const std::string sql = fmt::format(
      "SELECT pg_catalog.format_type(pg_catalog.unnest('{{{}}}'::pg_catalog.oid[]), NULL)",
      fmt::join(unknown, ","));
  const std::optional<Error> error = co_await connection.ask(sql);
  const std::vector<std::string>& names = connection.values();
  std::size_t next = 0;
  for (std::string& type : outcome.types) {
    if (type.empty()) type = !error && next < names.size() ? names[next++] : "unknown";
  }
}

Task execute(Connection& connection, const Statement& statement, RowSink& sink, Outcome& outcome,
             Sequel sequel) {
  ResultReader reader(connection.client(), sink, outcome, sequel);
  if (sequel == Sequel::kRollback) connection.client().make_next_statement_last();
  std::string parse = encode(frontend::Parse{.sql = statement.prefix + statement.sql});
  Arguments arguments = plain_arguments(statement.parameters);
  std::optional<Error> error;

  // How a list is spelt depends on its type, which only the server knows.
  if (std::ranges::any_of(statement.parameters, &Json::is_array)) {
    std::string question =
        parse + frontend::describe(frontend::Target::kStatement, "") + frontend::sync();
    error = co_await connection.exchange(std::move(question), reader.listener());
    keep_first(outcome.snapshot, connection.values());
    if (!error) {
      error =
          co_await spell_lists(connection, statement.parameters, reader.parameter_types, arguments);
    }
  }
  if (!error) {
    error =
        co_await connection.exchange(std::move(parse) + bind_and_run(arguments), reader.listener());
    keep_first(outcome.snapshot, connection.values());
  }
  outcome.trace_id = connection.client().report().trace_id;
  if (!error || reader.stopped()) co_return;
  place(*error, statement, outcome);
  outcome.error = std::move(error);
}

Task read(Connections& connections, net::Grant grant, const Statement& statement, RowSink& sink,
          Outcome& outcome) {
  Connection connection(connections, std::move(grant));
  outcome.error = co_await connection.open(outcome.trace_seed);
  if (outcome.error) co_return;

  // At this level the statement sees the very snapshot that the evidence names.
  connection.client().send_aside("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  connection.client().send_aside("SELECT pg_catalog.txid_current_snapshot()");
  sink.begin(connection.client());
  co_await execute(connection, statement, sink, outcome, Sequel::kRollback);
  co_await name_types(connection, outcome);
}

}  // namespace pgtether::mcp
