#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "proxy/net/boarding.h"
#include "proxy/net/gathering.h"
#include "proxy/session/session.h"

namespace pgtether::net {

class Witness;

// The client's end of a session: a socket, or code in this process.
class ClientEnd {
 public:
  virtual ~ClientEnd() = default;

  // Consumes what it can. If it leaves any, it calls the tether's on_progress() when it has room.
  virtual void deliver(session::Outbox& output) = 0;
  // The session has room for more of the client's bytes.
  virtual void invite() = 0;
  // Between statements it has no work under way, so a stop need not wait for it.
  [[nodiscard]] virtual bool rests_when_idle() const { return true; }
  // The tether must not be destroyed within this call.
  virtual void on_ended() = 0;

  // As in session::Observer.
  virtual void on_violation(const Violation& /*violation*/, std::string_view /*trace_id*/) {}
  virtual void on_aside(std::string_view /*value*/) {}
  virtual void on_fatal(const protocol::Diagnostic& /*error*/) {}
};

// Runs a session: does its I/O with the server, sends its cancels, and keeps its time. When the
// session ends, its server connection is pooled or closed, and any work left on it is stopped.
class Tether : private session::Observer, private session::WriteServices {
 public:
  Tether(Berth berth, session::Setup setup, ClientEnd& client);
  Tether(const Tether&) = delete;
  Tether& operator=(const Tether&) = delete;
  ~Tether() override;

  // Apart from the constructor, because it calls the client's end.
  void start();

  void send_aside(std::string_view sql) { session_.send_aside(sql); }
  void keep_slot_in_block() { session_.keep_slot_in_block(); }
  void make_next_statement_last() { session_.make_next_statement_last(); }
  void take_leave() { session_.take_leave(); }
  void report_violation(const Violation& violation) { session_.report_violation(violation); }
  WriteEffect take_recent_effect() { return session_.take_recent_effect(); }
  void on_client_bytes(std::string_view bytes);
  void on_client_closed();
  void on_client_cancel();
  void on_progress();
  void on_tick();
  // Catches up with the worker's configuration and phase, the principal's expiry, and pauses.
  void review();
  // For an operator.
  void kill_statement();
  void kill();

  [[nodiscard]] const Grant& grant() const { return berth_.grant; }
  [[nodiscard]] const session::Session& session() const { return session_; }

  // After the end, what the client has not taken.
  session::Outbox& undelivered() { return session_.to_client(); }

 private:
  void on_violation(const Violation& violation, const Policy& policy,
                    std::string_view trace_id) override;
  void on_statement(const session::StatementText& text, session::StatementReport&& report,
                    const Policy& policy) override;
  void on_transaction(const session::TransactionReport& report, const Policy& policy) override;
  void on_aside(std::string_view value) override { client_.on_aside(value); }
  void on_fatal(const protocol::Diagnostic& error) override { client_.on_fatal(error); }
  void on_connection_check_tried(bool supported) override;

  std::shared_ptr<WriteHistory> get_write_history() override;
  DatabaseScope get_database_scope() override { return berth_.grant.get_database_scope(); }
  bool start_remote_query(std::string database, std::string sql) override;
  Task run_remote_query(std::string database, std::string sql, std::uint32_t query_number);

  // The proxy can log in to the server itself, with no pooler on the way.
  [[nodiscard]] bool has_direct_credentials() const;
  void read_server();
  void pump();
  void write_server();
  Task cancel();
  void wait_for_more();
  void follow_grant();
  void finish();
  void dispose_of_link();

  Activity::Token activity_;
  Berth berth_;
  ClientEnd& client_;
  // Null unless someone is to hear of each statement.
  std::unique_ptr<Witness> witness_;
  session::Session session_;
  Gathering gathering_;
  std::optional<Task> cancel_;
  std::optional<Task> remote_query_;
  std::unique_ptr<Timer> expiry_;
  std::uint32_t remote_query_count_ = 0;

  bool pumping_ = false;
  bool pump_again_ = false;
  bool output_is_due_ = false;
  bool awaiting_tick_ = false;
  bool finished_ = false;
};

}  // namespace pgtether::net
