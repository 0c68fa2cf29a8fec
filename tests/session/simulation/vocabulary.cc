#include "tests/session/simulation/vocabulary.h"

#include <fmt/format.h>

#include <array>
#include <string_view>
#include <utility>

#include "proxy/session/writes/effect_query.h"
#include "rules/cost_constants.h"
#include "rules/managed_settings.h"

namespace pgtether::simulation {
namespace {

constexpr auto kQuirkNames = std::to_array<std::string_view>(
    {"", " notice", " fails", " slow", " stubborn", " fails at commit", " slow at commit"});

Command make_internal_query(InternalQuery query, bool flushes_counters = false) {
  return {.verb = Verb::kSelect,
          .tag = "SELECT",
          .returns_rows = true,
          .query = query,
          .flushes_counters = flushes_counters};
}

Command one_value(std::string value) {
  return {.verb = Verb::kSelect,
          .tag = "SELECT",
          .returns_rows = true,
          .rows = 1,
          .value = std::move(value)};
}

}  // namespace

SqlWriter::SqlWriter(Dice& dice, Scenario& scenario) : dice_(dice), scenario_(scenario) {
  define_own_statements();
  define_control("begin", Verb::kBegin);
  define_control("commit", Verb::kCommit);
  define_control("rollback", Verb::kRollback);
  define_control("savepoint a", Verb::kSavepoint, "a");
  define_control("release a", Verb::kRelease, "a");
  define_control("rollback to a", Verb::kRollbackTo, "a");
  define("commit and chain", {.verb = Verb::kCommit, .chains = true});
  define("alter system reset all", {.verb = Verb::kSelect, .needs = Access::kUnrestricted});
  define(std::string(kFunction), {.verb = Verb::kCall});
}

void SqlWriter::define_own_statements() {
  define_control("BEGIN", Verb::kBegin);
  define_control("COMMIT", Verb::kCommit);
  define_control("ROLLBACK", Verb::kRollback);
  define_control(R"(SAVEPOINT "pgtether internal")", Verb::kSavepoint, "own");
  define_control(R"(RELEASE "pgtether internal")", Verb::kRelease, "own");
  define_control(R"(ROLLBACK TO "pgtether internal")", Verb::kRollbackTo, "own");
  define("ROLLBACK AND CHAIN", {.verb = Verb::kRollback, .chains = true});
  define("SELECT", {.verb = Verb::kSelect});
  define("DISCARD ALL", {.verb = Verb::kDiscardAll});
  define("EXPLAIN", one_value(R"("Total Cost": 1)"));
  for (const bool flushes : {false, true}) {
    define(session::get_effect_sql(false, flushes),
           make_internal_query(InternalQuery::kEffect, flushes));
    define(session::get_effect_sql(true, flushes),
           make_internal_query(InternalQuery::kEffectIfWritten, flushes));
  }
  define(session::get_listed_counters_sql(), make_internal_query(InternalQuery::kCounters));
  define(session::get_all_counters_sql(), make_internal_query(InternalQuery::kCounters));
  define(std::string(session::kFlushCountersSql), make_internal_query(InternalQuery::kFlush));
  define("SELECT oid, drop.attnum", make_internal_query(InternalQuery::kDescribeDrops));
  define("SELECT (SELECT", make_internal_query(InternalQuery::kCountDrops));
  define("LOCK", {.verb = Verb::kSelect});
  define("SET CONSTRAINTS ALL IMMEDIATE", {.verb = Verb::kSetConstraints});
  define(
      "SELECT pg_catalog.current_setting('transaction_read_only')::pg_catalog.bool "
      "AND pg_catalog.txid_current_if_assigned() IS NULL",
      one_value("t"));
  for (const std::string_view name : kCostConstants) {
    define(fmt::format("RESET {}", name), {.verb = Verb::kSelect});
  }
  for (const auto& [name, value] : ManagedSettings(scenario_.policy, {}).inject()) {
    define("SHOW " + name, one_value(value));
  }
}

std::string SqlWriter::define(const std::string& sql, Command command) {
  scenario_.vocabulary.emplace(sql, std::move(command));
  return sql;
}

void SqlWriter::define_control(const std::string& sql, Verb verb, const std::string& savepoint) {
  // As on the server, ROLLBACK TO has the tag of a ROLLBACK.
  define(sql,
         {.verb = verb, .tag = verb == Verb::kRollbackTo ? "ROLLBACK" : sql, .name = savepoint});
}

// The comment makes the text unique, and tells a reader what it will do.
std::string SqlWriter::define_with_quirk(const std::string& sql, Command command) {
  const Weather& weather = scenario_.weather;
  if (dice_.one_in(8))
    command.quirk = dice_.pick({Quirk::kNotice, Quirk::kFails, Quirk::kFailsAtCommit});
  if (weather.slow_statements && dice_.one_in(4)) {
    command.quirk = dice_.pick({Quirk::kSlow, Quirk::kSlow, Quirk::kSlowAtCommit});
  }
  if (weather.stubborn_statements && dice_.one_in(6)) command.quirk = Quirk::kStubborn;
  command.delay = Duration(dice_.pick({100, 600, 1000, 1100, 9000}));

  const std::string comment = fmt::format(" /* #{}: {} rows of {}, {} hidden{} */", ++statements_,
                                          command.rows, command.width, command.hidden_rows,
                                          kQuirkNames.at(static_cast<std::size_t>(command.quirk)));
  if (command.mark != 0) command.mark = statements_;
  return define(sql + comment, std::move(command));
}

// Often at the edge of a budget, and now and then far more than any buffer holds.
Command SqlWriter::some_rows(Verb verb, const std::string& tag) {
  Command command{.verb = verb, .tag = tag, .returns_rows = verb != Verb::kCopyOut};
  command.rows = dice_.pick<std::uint64_t>({0, 1, 1, 3, 3, 5, 10, 11, 25});
  command.width = dice_.pick<std::size_t>({0, 0, 0, 48, 150});
  if (dice_.one_in(40)) command.width = command.rows > 1 ? 100'000 : 2'000'000;
  return command;
}

std::string SqlWriter::read() {
  Command command = some_rows(Verb::kSelect, "SELECT");
  const std::uint64_t kind = dice_.below(10);
  if (kind == 0) return define_with_quirk("select set_config(a, b, c)", command);
  if (kind == 1) {
    command.reads_catalogs = true;
    return define_with_quirk("select * from pg_class", command);
  }
  if (kind > 3 || scenario_.policy.access == Access::kReadOnly)
    return define_with_quirk("select * from t", command);
  command.mark = 1;
  add_hidden_effects(command);
  if (kind == 2) return define_with_quirk("select writes() from t", command);
  // Without a relation, it runs under the session's savepoint inside a block.
  return define_with_quirk("select routine()", command);
}

void SqlWriter::add_hidden_effects(Command& command) {
  command.hidden_rows = dice_.pick<std::uint64_t>({0, 0, 0, 1, 7});
  if (dice_.one_in(6)) command.deferred_rows = dice_.pick<std::uint64_t>({0, 0, 5000});
}

std::string SqlWriter::make_drop() {
  const auto dropped_rows = dice_.pick<std::uint64_t>({0, 0, 5, 6});
  return define_with_quirk(fmt::format("drop table s.u /* {} rows */", dropped_rows),
                           {.verb = Verb::kChange,
                            .tag = "DROP TABLE",
                            .needs = Access::kSchema,
                            .mark = 1,
                            .dropped_rows = dropped_rows});
}

std::string SqlWriter::write() {
  Command command = some_rows(Verb::kChange, "UPDATE");
  command.needs = Access::kReadWrite;
  command.mark = 1;
  add_hidden_effects(command);
  const std::uint64_t kind = dice_.below(3);
  if (kind == 0) return define_with_quirk("update t set a = 1 where b returning a", command);
  if (kind == 1) {
    command.tag = "SELECT";
    return define_with_quirk("with d as (delete from t returning a) table d", command);
  }
  command.returns_rows = false;
  return define_with_quirk("update t set a = 1 where b", command);
}

std::string SqlWriter::short_insert() {
  Command command{.verb = Verb::kChange,
                  .tag = "INSERT 0",
                  .needs = Access::kReadWrite,
                  .rows = 1,
                  .mark = 1,
                  .inserts = true};
  add_hidden_effects(command);
  return define_with_quirk("insert into t values (1)", std::move(command));
}

std::string SqlWriter::copy_in() {
  return define_with_quirk(
      "copy t from stdin",
      {.verb = Verb::kCopyIn, .tag = "COPY", .needs = Access::kReadWrite, .mark = 1});
}

std::string SqlWriter::data() {
  const bool writes = dice_.one_in(scenario_.policy.access == Access::kReadOnly ? 10 : 2);
  if (!writes) return read();
  if (dice_.one_in(6)) return make_drop();
  return dice_.one_in(3) ? short_insert() : write();
}

std::string SqlWriter::declare() {
  const std::string query =
      define_with_quirk("select * from t", some_rows(Verb::kSelect, "SELECT"));
  cursor_ = fmt::format("c{}", statements_);
  return define(fmt::format("declare {} cursor for {}", cursor_, query),
                {.verb = Verb::kDeclare, .tag = "DECLARE", .name = cursor_, .value = query});
}

std::string SqlWriter::fetch() {
  return define(
      "fetch 4 " + cursor_,
      {.verb = Verb::kFetch, .tag = "FETCH", .name = cursor_, .returns_rows = true, .rows = 4});
}

std::vector<std::string> SqlWriter::cursor_story() {
  return {"begin",
          declare(),
          fetch(),
          "savepoint a",
          fetch(),
          fetch(),
          "rollback to a",
          fetch(),
          define("close " + cursor_, {.verb = Verb::kClose, .tag = "CLOSE", .name = cursor_}),
          "commit"};
}

std::string SqlWriter::any(bool may_declare) {
  const std::uint64_t kind = dice_.below(40);
  if (kind < 23) return data();
  if (kind < 25) return define_with_quirk("copy t to stdout", some_rows(Verb::kCopyOut, "COPY"));
  if (kind < 26 && may_declare) return declare();
  if (kind < 27) return fetch();
  if (kind < 28) return dice_.pick({"", "a typo", "alter system reset all"});
  if (kind < 32)
    return dice_.pick({"savepoint a", "rollback to a", "release a", "commit and chain"});
  return dice_.pick({"begin", "begin", "commit", "commit", "rollback"});
}

}  // namespace pgtether::simulation
