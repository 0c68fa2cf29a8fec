#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/policy.h"

// Conversations with a session, in which the test plays the client, the server and the clock.
//
// Messages are written in the protocol's own letters: "T D*3 C(SELECT 3) Z(I)". An error shows its
// SQLSTATE, or its code if the proxy raised it. "own(…)" is one of the proxy's own statements, with
// its SQL on the way up and its value on the way down, and "poison" is the message that aborts.
//
// The effect query goes up as "measure". Ahead of the statement the server answers "prepared" the
// first time and then "bound"; behind it "unchanged", or "deleted(N)" with the counter of table t,
// or "deferred(N)" if that table also has a deferred trigger.
namespace pgtether::session {

class Stage;

struct Step {
  std::function<void(Stage&)> act;
  // How many bytes it feeds to the session.
  std::size_t size = 0;
};

// Plays the steps with each input whole, cut in two at every byte, and a byte at a time. Output
// that no step expects fails the test.
void play(const Policy& policy, const std::vector<Step>& steps);

Step client_sends(std::string bytes);
// Never cut, for what depends on messages arriving together.
Step client_sends_at_once(std::string bytes);
Step client_cancels();
Step client_hangs_up();
Step server_answers(std::string_view messages);
Step server_sends_bytes(std::string bytes);
Step server_hangs_up();
Step cancel_connection_closes();
Step after(std::chrono::milliseconds time);

// All that has been sent there since the last such step. A Flush shows only if it comes last.
Step server_gets(std::string messages);
Step client_gets(std::string messages);
Step cancel_goes_up();
Step no_cancel_goes_up();
Step observer_hears(std::string codes);
Step session_ends();

// Parse, Bind and Execute.
std::string run(std::string_view sql);

}  // namespace pgtether::session
