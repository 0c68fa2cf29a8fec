#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/session/simulation/scenario.h"

namespace pgtether::simulation {

// Makes up statements. Each is SQL for the session's tokenizer, and a Command for the server.
class SqlWriter {
 public:
  // Also teaches the server the session's own SQL.
  SqlWriter(Dice& dice, Scenario& scenario);

  // In a batch behind a DROP, DECLARE outside a block succeeds, as it does on PostgreSQL 18.
  std::string any(bool may_declare = true);
  // A read or a write.
  std::string data();
  std::string short_insert();
  std::string copy_in();
  // A cursor that is fetched from on both sides of a rollback to a savepoint.
  std::vector<std::string> cursor_story();

 private:
  std::string define(const std::string& sql, Command command);
  std::string define_with_quirk(const std::string& sql, Command command);
  void define_own_statements();
  void define_control(const std::string& sql, Verb verb, const std::string& savepoint = "");

  Command some_rows(Verb verb, const std::string& tag);
  std::string read();
  std::string write();
  std::string make_drop();
  void add_hidden_effects(Command& command);
  std::string declare();
  std::string fetch();

  Dice& dice_;
  Scenario& scenario_;
  std::uint64_t statements_ = 0;
  std::string cursor_ = "c";
};

}  // namespace pgtether::simulation
