#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/diagnostic.h"
#include "protocol/wire.h"
#include "proxy/session/reply_framer.h"
#include "proxy/session/result_counter.h"
#include "proxy/session/session_state.h"

namespace pgtether::session {

// The replies half of a session. It matches each message from the server to the request that it
// answers, and decides on its header alone whether the body is forwarded, dropped or read.
class Replies {
 public:
  explicit Replies(SessionState& state) : state_(state), counter_(state) {}

  void receive(std::string_view input);

  ResultCounter& counter() { return counter_; }
  [[nodiscard]] const ResultCounter& counter() const { return counter_; }
  [[nodiscard]] bool between_messages() const { return framer_.between_messages(); }

 private:
  enum class Route : std::uint8_t { kForward, kDrop, kCollect, kDecodeError };

  void skim_rows(std::string_view& input);
  void begin_message(std::string_view header_bytes);
  void take_body(std::string_view piece);
  void end_message();

  Route route(protocol::Header header);
  Route route_data(protocol::Header header);
  Route route_notice(protocol::Header header);
  Route route_error(protocol::Header header);

  void on_message(std::string_view message);
  void on_collected_row(std::string_view message);
  void on_description(std::string_view message);
  void on_copy_begins(std::string_view message);
  void on_notice(std::string_view body);
  void on_notification(std::string_view message);
  void on_command_tag(std::string_view body);
  void on_completion(std::string_view message);
  void on_ready(std::string_view body);

  // Whether a trip keeps the rest of the awaited result from the client.
  [[nodiscard]] bool cut_off() const;
  bool expecting(Expect expect);
  void finish_request();
  void deliver(std::string_view message);
  void deliver_description();
  void break_off(std::string_view cause);

  SessionState& state_;
  ReplyFramer framer_;
  ResultCounter counter_;

  char type_ = 0;
  Route route_ = Route::kDrop;
  std::string collected_;
  std::unique_ptr<protocol::DiagnosticReader> error_;
  bool shortening_error_ = false;

  // The type of the rows now being forwarded or dropped, for skim_rows(), or 0.
  char row_type_ = 0;
  std::string deferred_description_;
  // The awaited request holds its first row, and that row has come.
  bool has_passed_row_ = false;
  bool dropping_notifications_ = false;
};

}  // namespace pgtether::session
