#pragma once

#include <string>
#include <vector>

#include "rules/policy.h"
#include "tests/session/simulation/command.h"
#include "tests/session/simulation/dice.h"

namespace pgtether::simulation {

// What may go wrong in one run. Each seed has only some of it, so that no trouble hides another.
struct Weather {
  bool client_cancels = false;
  bool client_dawdles = false;
  bool slow_statements = false;
  bool queues = false;
  bool client_vanishes = false;
  bool server_vanishes = false;
  // These three can cost the client its connection.
  bool stalls = false;
  bool lost_cancels = false;
  bool stubborn_statements = false;

  [[nodiscard]] bool may_defeat_a_cancel() const {
    return stalls || lost_cancels || stubborn_statements;
  }
};

// What the client sends in one go.
struct Turn {
  std::string bytes;
  // It then waits for all the replies that are due.
  bool waits = false;
};

struct Scenario {
  Policy policy;
  Weather weather;
  Vocabulary vocabulary;
  std::vector<Turn> turns;
  // The session resets the counters from 15 on, and reads a baseline before that.
  int server_version = 0;
};

Scenario invent_scenario(Dice& dice);

}  // namespace pgtether::simulation
