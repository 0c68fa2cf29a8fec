#include "proxy/mcp/connections.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "protocol/frontend.h"
#include "proxy/net/witness.h"
#include "proxy/session/intervention.h"

namespace pgtether::mcp {
namespace {

using protocol::Diagnostic;

// Floats must read back exactly, whatever the role or the database has set.
constexpr const char* kFloatDigits = "extra_float_digits";
constexpr const char* kExact = "3";

bool is_pinned(const net::Grant& grant, const std::string& name) {
  const std::vector<std::string>& pinned = grant.principal()->policy->pinned_settings;
  return std::ranges::count(pinned, absl::AsciiStrToLower(name)) > 0;
}

// A pooler passes the other start-up parameters on, but refuses that one or drops it.
bool sets_digits_later(const net::Grant& grant) {
  return grant.config().upstream_pooling == UpstreamPooling::kSession;
}

protocol::Startup startup_for(const net::Grant& grant) {
  protocol::Startup startup{
      .user = grant.visitor().user,
      .database = grant.visitor().database,
      .parameters = {
          {"application_name", "pgtether mcp"}, {"client_encoding", "UTF8"}, {"DateStyle", "ISO"}}};
  if (!sets_digits_later(grant)) startup.parameters.emplace_back(kFloatDigits, kExact);
  std::erase_if(startup.parameters,
                [&](const auto& parameter) { return is_pinned(grant, parameter.first); });
  return startup;
}

net::LocalClient::Listener catching_errors(net::Refusal& error, net::LocalClient::Listener rest) {
  return [&error, rest = std::move(rest)](char type, std::string_view body) {
    if (type != protocol::backend::kErrorResponse) {
      if (rest) rest(type, body);
    } else if (!error) {
      error = Diagnostic::decode(body);
    }
  };
}

Error no_place(net::Worker& worker, const net::Grant& grant) {
  const Holder holder = grant.holder();
  const std::uint64_t most = holder.policy->max_connections.value_or(0);
  const Violation violation{
      Code::kConnectionLimit,
      fmt::format("pgtether: other calls held the connections (max_connections is {}) for all of "
                  "queue_timeout",
                  most),
      most};
  net::record_violation(worker, grant.principal(), holder, violation, grant.visitor().operation);
  Error error = Error::of(violation);
  error.hint = "Nothing ran. Wait for other calls to end, and try again.";
  return error;
}

Async<absl::Status> board(net::Boarding& boarding, net::Refusal& refusal) {
  refusal = co_await boarding.with_credentials();
  co_return absl::OkStatus();
}

}  // namespace

Async<std::optional<Error>> Connection::open(std::optional<std::uint64_t> trace_seed) {
  net::Worker& worker = home_.worker();
  place_ = co_await home_.places().take(grant_.holder(), rank_);
  if (!place_) co_return no_place(worker, grant_);
  co_await home_.await_handback(grant_.principal()->name);

  net::Boarding boarding(worker, grant_, startup_for(grant_));
  net::Refusal refusal;
  const absl::Status status =
      co_await net::within(worker.loop(), grant_.config().login_timeout, board(boarding, refusal));
  if (!status.ok()) {
    refusal = Diagnostic::fatal(
        "08006", "pgtether: cannot log in to the upstream: " + std::string(status.message()));
  }
  if (worker.commons().kills.since(grant_.principal()->name, wanted_since_)) {
    refusal = session::session_killed();
  }
  if (refusal) co_return Error::of(*refusal, std::nullopt);

  if (sets_digits_later(grant_) && !is_pinned(grant_, kFloatDigits)) {
    boarding.setup->pinned.emplace_back(kFloatDigits, kExact);
  }
  if (trace_seed) boarding.setup->trace_seed = *trace_seed;
  uses_tls_ = boarding.berth.link.backend.uses_tls;
  client_ = std::make_unique<net::LocalClient>(boarding);
  co_await client_->start();
  co_return outcome(client_->report().fatal);
}

void Connection::release() {
  if (client_) home_.close(grant_.principal()->name, std::move(client_), place_);
  place_.reset();
}

Async<std::optional<Error>> Connection::exchange(std::string messages,
                                                 net::LocalClient::Listener listener) {
  net::Refusal error;
  co_await client_->exchange(messages, catching_errors(error, std::move(listener)));
  co_return outcome(error);
}

Async<std::optional<Error>> Connection::ask(std::string_view sql) {
  client_->send_aside(sql);
  return exchange(protocol::frontend::sync(), nullptr);
}

std::optional<Error> Connection::outcome(const net::Refusal& diagnostic) const {
  const std::optional<Violation>& violation = client_->report().violation;
  if (diagnostic) return Error::of(*diagnostic, violation);
  if (client_->answered()) return std::nullopt;
  // It ended between exchanges, or in the middle of a row, where no error can be sent.
  if (const net::Refusal& fatal = client_->report().fatal) return Error::of(*fatal, violation);
  if (violation) return Error::of(*violation);
  return Error::of(Diagnostic::fatal("08006", "pgtether: the connection to the server was lost"),
                   std::nullopt);
}

void Connections::close(std::string principal, std::unique_ptr<net::LocalClient> client,
                        Places::Place place) {
  const auto entry =
      closing_.insert(closing_.end(), {std::move(principal), std::move(place), std::move(client)});
  // Later, so that the call's reply goes first.
  worker_.loop().post([this, entry] { entry->task.emplace(see_out(entry)); });
}

Task Connections::see_out(std::list<Closing>::iterator entry) {
  co_await entry->client->close();
  worker_.loop().post([this, entry] {
    const net::Callback heir = std::move(entry->heir);
    closing_.erase(entry);
    if (heir) heir();
  });
}

Task Connections::await_handback(const std::string& principal) {
  constexpr std::chrono::seconds kPatience{1};

  const auto entry = std::ranges::find_if(closing_, [&](const Closing& closing) {
    return closing.principal == principal && !closing.heir;
  });
  if (entry == closing_.end()) co_return;
  net::Wakeup handed_back;
  entry->heir = handed_back.callback();
  net::Timer timer(worker_.loop());
  timer.start(kPatience, handed_back.callback());
  co_await handed_back;
}

}  // namespace pgtether::mcp
