#include "proxy/session/replies.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "protocol/backend.h"
#include "proxy/session/server_errors.h"
#include "proxy/session/statement_sequence.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

namespace backend = protocol::backend;
using protocol::Header;
using protocol::kHeaderSize;
using Stage = Trip::Stage;

// The largest description, that of 65,535 parameters, takes a quarter of this.
constexpr std::size_t kMaxCollected = megabytes(1).value;
// Of the proxy's own results only a plan is longer, and its cost comes first.
constexpr std::size_t kMaxOwnRow = kilobytes(16).value;
// The size of the server's own output buffer, so holding such a row delays nothing.
constexpr std::size_t kMaxHeldRow = kilobytes(8).value;

// The whole messages of this type that `input` begins with, for as long as `admits` their sizes.
std::string_view take_run(std::string_view& input, char type, auto admits) {
  std::size_t end = 0;
  while (input.size() - end >= kHeaderSize) {
    const Header header = Header::at(&input[end]);
    const std::size_t size = header.message_size();
    if (header.type != type || size < kHeaderSize || size > input.size() - end) break;
    if (!admits(Bytes{size})) break;
    end += size;
  }
  return protocol::take(input, end);
}

// A function that catches the server's own timeout can return what it has before the next tick.
void check_ended_in_time(SessionState& state) {
  const Limit<Duration>& limit = state.policy().statement_timeout;
  if (state.deadlines.statement.reached(limit, state.now) && state.policy().enforced()) {
    state.raise(statement_timeout(*limit));
  }
}

}  // namespace

// NOLINTBEGIN(readability-avoid-return-with-void-value): a case that hands over is one line

void Replies::receive(std::string_view input) {
  while (!input.empty() && !state_.ended) {
    if (framer_.in_body()) {
      take_body(framer_.take_body(input));
    } else {
      if (row_type_ != 0 && framer_.between_messages()) skim_rows(input);
      const std::string_view header = framer_.take_header(input);
      if (header.empty()) return;
      begin_message(header);
    }
    if (!framer_.in_body() && !state_.ended) end_message();
  }
}

// The hot loop: a run of whole rows, which leave in one piece while they are within budget.
void Replies::skim_rows(std::string_view& input) {
  if (route_ == Route::kDrop) {
    Rows rows;
    const std::string_view run = take_run(input, row_type_, [&](Bytes) {
      ++rows.value;
      return true;
    });
    state_.tracker.note_dropped({rows, Bytes{run.size()}});
  } else if (!state_.trip.pending()) {
    const std::string_view run =
        take_run(input, row_type_, [&](Bytes size) { return counter_.fits(Rows{1}, size); });
    if (!run.empty()) state_.to_client.forward(run);
  }
}

void Replies::begin_message(std::string_view header_bytes) {
  const Header header = Header::at(&header_bytes.front());
  if (!header.valid()) return break_off("a message with an invalid length");
  framer_.expect_body(header.body_size());
  counter_.follow_awaited();
  // Once a trip has bitten, all that follows belongs to the statement that it fails.
  if (state_.tracker.has_several() && state_.upstream.owes() &&
      state_.trip.stage() < Stage::kBiting) {
    state_.tracker.turn_to(state_.upstream.awaited().number);
  }
  type_ = header.type;
  row_type_ = 0;
  route_ = route(header);

  if (route_ == Route::kCollect) {
    collected_.reserve(std::min(header.message_size(), kMaxOwnRow));
    collected_ = header_bytes;
  }
  if (route_ != Route::kForward) return;
  state_.mid_message = true;
  if (framer_.is_own_copy(header_bytes)) {
    state_.to_client.append(header_bytes);
  } else {
    state_.to_client.forward(header_bytes);
  }
}

void Replies::take_body(std::string_view piece) {
  switch (route_) {
    case Route::kForward:
      return state_.to_client.forward(piece);
    case Route::kCollect:
      if (type_ == backend::kDataRow) piece = piece.substr(0, kMaxOwnRow - collected_.size());
      collected_.append(piece);
      return;
    case Route::kDecodeError:
      return error_->feed(piece);
    case Route::kDrop:
      return;
  }
}

void Replies::end_message() {
  state_.mid_message = false;
  if (type_ == backend::kErrorResponse) {
    deferred_description_.clear();
    has_passed_row_ = false;
  }

  if (route_ == Route::kCollect) {
    on_message(std::exchange(collected_, {}));
  } else if (route_ == Route::kDecodeError) {
    Diagnostic error = std::exchange(error_, nullptr)->take();
    if (shortening_error_) mark_shortened(error, state_.setup.parameters.dialect().encoding);
    on_server_error(state_, std::move(error));
  } else if (type_ == backend::kErrorResponse) {
    on_server_error_forwarded(state_);
  } else if (type_ == backend::kFunctionCallResponse) {
    on_completion({});
  }
}

Replies::Route Replies::route(Header header) {
  switch (header.type) {
    case backend::kDataRow:
    case backend::kCopyData:
    case backend::kFunctionCallResponse:
      return route_data(header);
    case backend::kNoticeResponse:
      return route_notice(header);
    case backend::kErrorResponse:
      return route_error(header);
    default:
      if (header.message_size() > kMaxCollected) break_off("a status message of more than 1MB");
      return Route::kCollect;
  }
}

Replies::Route Replies::route_data(Header header) {
  if (!expecting(Expect::kResult)) return Route::kDrop;
  if (!state_.upstream.awaited().visible()) {
    return header.type == backend::kDataRow ? Route::kCollect : Route::kDrop;
  }
  const auto drop = [&] {
    state_.tracker.note_dropped({Rows{1}, Bytes{header.message_size()}});
    if (cut_off()) row_type_ = header.type;
    return Route::kDrop;
  };
  if (cut_off()) {
    counter_.bite();
    return drop();
  }
  deliver_description();
  if (!counter_.count(header)) return drop();
  if (state_.upstream.awaited().holds_first_row && !std::exchange(has_passed_row_, true) &&
      header.type == backend::kDataRow && header.message_size() <= kMaxHeldRow) {
    return Route::kCollect;
  }
  state_.deliver_held_row();
  if (header.type != backend::kFunctionCallResponse && counter_.rows_are_plain()) {
    row_type_ = header.type;
  }
  return Route::kForward;
}

Replies::Route Replies::route_notice(Header header) {
  if (!state_.upstream.owes()) return Route::kForward;
  const Request& request = state_.upstream.awaited();
  if (!request.shows_notices()) return Route::kDrop;
  state_.deliver_held_row();
  const bool from_part = request.position_shift != 0 || !state_.probed_notices.empty();
  const Route onward =
      from_part && header.message_size() <= kMaxCollected ? Route::kCollect : Route::kForward;
  if (state_.trip.pending()) {
    // A final request's notices, such as the warning that a commit was not replicated, may matter.
    const bool passes = state_.trip.stage() == Stage::kRaised &&
                        counter_.fits(Rows{0}, Bytes{header.message_size()});
    if (!passes) counter_.bite();
    return passes ? onward : Route::kDrop;
  }
  return counter_.count(header) ? onward : Route::kDrop;
}

Replies::Route Replies::route_error(Header header) {
  const bool fits =
      counter_.fits(Rows{0}, Bytes{header.message_size()}) || !state_.policy().enforced();
  const bool small = header.message_size() <= kMaxCollected;
  if (fits && !small && state_.upstream.owes() && state_.upstream.awaited().visible() &&
      !state_.trip.pending()) {
    state_.deliver_held_row();
    return Route::kForward;
  }
  shortening_error_ = !fits || !small;
  error_ = std::make_unique<protocol::DiagnosticReader>(shortening_error_ ? kShortenedFieldSize
                                                                          : kMaxCollected);
  return Route::kDecodeError;
}

void Replies::on_message(std::string_view message) {
  const std::string_view body = message.substr(kHeaderSize);
  switch (type_) {
    case backend::kParseComplete:
    case backend::kBindComplete:
    case backend::kCloseComplete:
      if (!expecting(Expect::kAcknowledgement)) return;
      if (state_.upstream.awaited().origin == Origin::kClient) deliver(message);
      return finish_request();
    case backend::kParameterDescription:
      if (expecting(Expect::kDescription)) deliver(message);
      return;
    case backend::kRowDescription:
    case backend::kNoData:
      return on_description(message);
    case backend::kDataRow:
      return on_collected_row(message);
    case backend::kCopyInResponse:
    case backend::kCopyOutResponse:
      return on_copy_begins(message);
    case backend::kCopyDone:
      if (expecting(Expect::kResult) && !cut_off()) deliver(message);
      return;
    case backend::kCommandComplete:
    case backend::kEmptyQueryResponse:
    case backend::kPortalSuspended:
      return on_completion(message);
    case backend::kNoticeResponse:
      return on_notice(body);
    case backend::kNotificationResponse:
      return on_notification(message);
    case backend::kParameterStatus:
      if (const auto status = backend::decode_parameter_status(body);
          !status || !state_.setup.parameters.set(status->name, status->value)) {
        break_off("a ParameterStatus that is malformed or too large");
      }
      return;
    case backend::kReadyForQuery:
      return on_ready(body);
    default:
      return break_off(fmt::format("unknown message type {}", +static_cast<unsigned char>(type_)));
  }
}

void Replies::on_collected_row(std::string_view message) {
  const Request& request = state_.upstream.awaited();
  const std::string_view body = message.substr(kHeaderSize);
  if (request.visible() && request.completion != Completion::kHide) {
    state_.held_completion.row = message;
  } else if (request.origin == Origin::kAside) {
    state_.observer.on_aside(backend::first_value(body));
  } else if (request.result != nullptr) {
    request.result->rows.push_back(backend::copy_values(body));
  }
}

void Replies::on_description(std::string_view message) {
  // A Query describes its rows unasked.
  if (state_.upstream.owes() && state_.upstream.awaited().expect == Expect::kResult) {
    return deliver(message);
  }
  if (!expecting(Expect::kDescription)) return;
  const Request& request = state_.upstream.awaited();
  if (request.origin == Origin::kClient) {
    deliver(message);
  } else if (type_ == backend::kRowDescription) {
    deferred_description_ = message;
    if (!request.defers_description) deliver_description();
  }
  finish_request();
}

void Replies::on_copy_begins(std::string_view message) {
  if (!expecting(Expect::kResult)) return;
  if (type_ == backend::kCopyInResponse) {
    state_.upstream.begin_copy_in();
  } else {
    counter_.begin_copy_out(protocol::Reader(message.substr(kHeaderSize)).byte() != 0);
  }
  if (cut_off()) return counter_.bite();
  deliver(message);
}

// The notice is about a text other than the one that the client wrote.
void Replies::on_notice(std::string_view body) {
  const Request& request = state_.upstream.awaited();
  Diagnostic notice = Diagnostic::decode(body);
  const std::size_t hash = std::hash<std::string_view>()(notice.message());
  Queue<std::size_t>& probed = state_.probed_notices;
  if (request.probes_syntax) {
    probed.push(hash);
  } else if (!probed.empty() && probed.front() == hash) {
    probed.pop();
    return;
  }
  notice.shift_position(request.position_shift);
  deliver(notice.as_notice());
}

// A session's own notifications are a way to read data, so they count. They come after the commit,
// when it is too late for an error.
void Replies::on_notification(std::string_view message) {
  const auto& key = state_.setup.client_key;
  const std::uint32_t sender = protocol::Reader(message.substr(kHeaderSize)).uint32();
  const bool own = state_.upstream.owes() &&
                   ((key && sender == key->pid) || sender == state_.setup.parameters.backend_pid);
  // The server sends none inside a transaction, so a held statement has committed.
  if (!state_.trip.pending()) state_.deliver_held_completion();

  if (!own || counter_.fits(Rows{0}, Bytes{message.size()}) || !state_.policy().enforced()) {
    state_.to_client.append(message);
  } else if (!std::exchange(dropping_notifications_, true)) {
    const Violation dropped{Code::kByteLimit,
                            "pgtether: the statement committed, but its notifications to this "
                            "session exceed the byte budget; the rest were dropped"};
    state_.report(dropped);
    state_.to_client.append(
        Diagnostic::warning(info(dropped.code).sqlstate, dropped.message).as_notice());
  }
}

void Replies::on_command_tag(std::string_view body) {
  const Request& request = state_.upstream.awaited();
  const std::string_view tag = protocol::Reader(body).cstring();
  if (request.changes_in_tag) state_.writes->on_command_tag(body, request.is_measured);
  if (tag == "COMMIT" || tag == "PREPARE TRANSACTION") {
    notify_transaction_end(state_, TransactionOutcome::kCommitted);
  } else if (tag == "ROLLBACK" && !request.rolls_back_to_savepoint) {
    notify_transaction_end(state_, TransactionOutcome::kRolledBack);
  }
}

void Replies::on_completion(std::string_view message) {
  if (!expecting(Expect::kResult)) return;
  const Request& request = state_.upstream.awaited();
  const bool is_clients = request.visible() && request.completion != Completion::kHide;
  if (type_ == backend::kCommandComplete && state_.writes)
    on_command_tag(message.substr(kHeaderSize));
  if (is_clients) {
    if (!request.final) check_ended_in_time(state_);
    state_.upstream.note_statement_completed();
    state_.deadlines.has_statement_ended = true;
    state_.tracker.note_completion();
    counter_.end_result();
    deliver_description();
  }

  const bool has_passed_row = std::exchange(has_passed_row_, false);
  if (cut_off()) {
    counter_.bite();
    state_.trip.advance_to(Trip::Stage::kPast);
  } else if (request.completion == Completion::kHold) {
    HeldCompletion& held = state_.held_completion;
    held.message = message;
    held.is_whole_result =
        type_ == backend::kCommandComplete && (!has_passed_row || !held.row.empty());
  } else if (is_clients) {
    deliver(message);
  }
  if (request.result != nullptr && request.result->on_complete) request.result->on_complete();
  const bool is_measured = request.is_measured;
  finish_request();
  // The next of several statements that run back to back starts now.
  if (is_clients && state_.upstream.results_owed() > (is_measured ? 1 : 0)) {
    state_.deadlines.statement.restart(state_.now);
  }
}

void Replies::on_ready(std::string_view body) {
  const auto status = backend::decode_ready_for_query(body);
  if (!status) return break_off("a malformed ReadyForQuery");
  if (!expecting(Expect::kReady)) return;
  const bool has_error = state_.upstream.batch_has_error();
  state_.upstream.on_ready(*status);
  state_.registry.confirm();
  dropping_notifications_ = false;
  if (state_.upstream.in_block()) return;
  state_.registry.end_transaction();
  state_.deadlines.transaction.stop();
  if (!state_.writes) return;
  notify_transaction_end(
      state_, has_error ? TransactionOutcome::kRolledBack : TransactionOutcome::kCommitted);
  state_.writes->probe.on_idle();
}

bool Replies::cut_off() const { return state_.trip.pending() && state_.can_fail_awaited(); }

bool Replies::expecting(Expect expect) {
  if (state_.upstream.owes() && state_.upstream.awaited().expect == expect) return true;
  break_off(fmt::format("message '{}' out of turn", type_));
  return false;
}

void Replies::finish_request() {
  state_.upstream.finish_awaited();
  if (!state_.upstream.owes()) state_.registry.confirm();
}

void Replies::deliver(std::string_view message) {
  if (state_.trip.stage() < Stage::kBiting) state_.to_client.append(message);
}

void Replies::deliver_description() {
  if (!deferred_description_.empty()) deliver(std::exchange(deferred_description_, {}));
}

void Replies::break_off(std::string_view cause) {
  state_.end(Diagnostic::fatal(
      "08P01", fmt::format("pgtether: cannot follow the server, which sent {}", cause)));
}

// NOLINTEND(readability-avoid-return-with-void-value)

}  // namespace pgtether::session
