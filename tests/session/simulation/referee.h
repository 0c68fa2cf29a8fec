#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/session/session.h"
#include "tests/session/simulation/backend.h"
#include "tests/session/simulation/oracle.h"
#include "tests/session/simulation/scenario.h"

namespace pgtether::simulation {

// How often each kind of thing happened, such as an error of some SQLSTATE.
using Census = std::map<std::string, unsigned>;

inline constexpr Duration kTick{50};
inline constexpr std::size_t kLargestRead = kilobytes(64).value;

// Watches a session and the server behind it, and throws when a promise is broken.
class Referee {
 public:
  // `story` gets a line for each event, unless it is null.
  Referee(const Scenario& scenario, const Backend& backend, const Instant& now, Census& census,
          std::string* story);

  void tell(std::string_view event);
  void client_sent(std::string_view bytes);
  void client_cancelled();
  void client_left() { client_left_ = true; }
  void server_left() { server_left_ = true; }
  void cancel_sent();
  void cancel_done() { cancel_in_flight_ = false; }

  // After each call of the session, with what it has added to its outboxes.
  void session_said(std::string_view to_client, std::string_view to_server);
  void check_bounds(session::Session& session) const;
  void check_deadlines();
  // Once the session has ended and the server has done all that reached it.
  void check_end(const session::Session& session);

  [[nodiscard]] bool client_awaits_reply() const { return oracle_.owes_reply(); }

 private:
  void check_statement_deadline();
  void check_transaction_deadlines();
  void check_fatal(const protocol::Diagnostic& fatal) const;

  const Scenario& scenario_;
  const Backend& backend_;
  const Instant& now_;
  Census& census_;
  std::string* story_;

  Oracle oracle_;
  Framer to_client_;
  Framer to_server_;
  bool client_left_ = false;
  bool server_left_ = false;

  bool has_tripped_ = false;
  bool cancel_in_flight_ = false;
  Instant cancel_sent_at_;
  // Since when the server has been asleep in one statement, and whether the client has cancelled
  // it.
  std::optional<Instant> asleep_since_;
  std::optional<Instant> unwanted_since_;
  // Since the client was first told that it is in the transaction of this number.
  session::Stopwatch in_transaction_;
  std::uint64_t transaction_ = 0;
  Instant last_word_;
};

}  // namespace pgtether::simulation
