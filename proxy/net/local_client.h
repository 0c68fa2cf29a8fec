#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/net/tether.h"

namespace pgtether::net {

// A client in this process. It sends a session the messages that a wire client would, and is held
// to the same budgets by the same code.
class LocalClient : private ClientEnd {
 public:
  // A message is held whole. A larger one ends the session, and is reported as row_too_wide.
  static constexpr Bytes kLargestMessage = megabytes(64);

  // Gets each message from the session. It may call cancel(), pause(), take_leave() and hang_up().
  using Listener = std::function<void(char type, std::string_view body)>;

  // What the session has told apart from its messages, since the last exchange began.
  struct Report {
    std::vector<std::string> aside_values;
    // The latest, which explains the error if there is one.
    std::optional<Violation> violation;
    std::string trace_id;
    // Why the session has ended. This one is kept.
    Refusal fatal;
  };

  explicit LocalClient(Boarding& boarding);

  // Each ends at the next ReadyForQuery, or when the session does.
  Task start();
  Task exchange(std::string_view messages, Listener listener);

  // SQL that goes ahead of the next exchange's messages, unjudged and uncounted.
  void send_aside(std::string_view sql);
  // As in session::Session.
  void keep_slot_in_block() { tether_.keep_slot_in_block(); }
  void make_next_statement_last() { tether_.make_next_statement_last(); }
  void cancel() { tether_.on_client_cancel(); }
  // While it is paused the listener gets nothing, and the server has to wait.
  void pause() { paused_ = true; }
  void resume();
  // Ends the exchange before its ReadyForQuery, and the session once that has come. The listener
  // gets nothing more.
  void take_leave();
  // Ends the session in the middle of an exchange. The listener gets nothing more.
  void hang_up();

  // Stops whatever runs, rolls back, and ends when the server connection is pooled or closed.
  Task close();

  [[nodiscard]] bool ended() const { return ended_; }
  // The last exchange came to its end, whatever has become of the session since.
  [[nodiscard]] bool answered() const { return answered_; }
  [[nodiscard]] bool in_block() const { return tether_.session().in_block(); }
  [[nodiscard]] const session::Session& get_session() const { return tether_.session(); }
  WriteEffect take_recent_effect() { return tether_.take_recent_effect(); }
  [[nodiscard]] const Report& report() const { return report_; }

 private:
  void deliver(session::Outbox& output) override;
  void invite() override {}
  [[nodiscard]] bool rests_when_idle() const override { return false; }
  void on_fatal(const protocol::Diagnostic& error) override { report_.fatal = error; }
  void on_ended() override;
  void on_violation(const Violation& violation, std::string_view trace_id) override;
  void on_aside(std::string_view value) override { report_.aside_values.emplace_back(value); }

  Task until_ready(Listener listener, Callback prompt);
  void split(std::string_view bytes);
  void pass_on(std::string_view message);
  void wake();

  Loop& loop_;
  Listener listener_;
  Callback on_ready_;
  // The start of a message whose end has not come.
  std::string partial_;
  Report report_;
  bool paused_ = false;
  bool answered_ = false;
  bool hung_up_ = false;
  bool ended_ = false;
  Tether tether_;
};

}  // namespace pgtether::net
