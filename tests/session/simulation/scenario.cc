#include "tests/session/simulation/scenario.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "protocol/frontend.h"
#include "protocol/wire.h"
#include "tests/session/simulation/vocabulary.h"

// NOLINTBEGIN(readability-avoid-return-with-void-value): a case that hands over is one line
namespace pgtether::simulation {
namespace {

namespace frontend = protocol::frontend;
using frontend::Target;
using protocol::Writer;
using std::chrono::seconds;

Weather invent_weather(Dice& dice) {
  return {.client_cancels = dice.one_in(2),
          .client_dawdles = dice.one_in(4),
          .slow_statements = dice.one_in(2),
          .queues = dice.one_in(4),
          .client_vanishes = dice.one_in(6),
          .server_vanishes = dice.one_in(8),
          .stalls = dice.one_in(5),
          .lost_cancels = dice.one_in(6),
          .stubborn_statements = dice.one_in(8)};
}

Policy invent_policy(Dice& dice, bool calm) {
  // A very short one can run out at any point of an exchange.
  const auto timeout = [&](int usual) {
    return calm || dice.one_in(5) ? std::nullopt
                                  : Limit<Duration>(dice.one_in(4) ? Duration(10) : seconds(usual));
  };
  const bool roomy = dice.one_in(6);
  return {.mode = dice.one_in(12) ? Mode::kObserve : Mode::kEnforce,
          .access =
              dice.pick({Access::kReadOnly, Access::kReadWrite, Access::kSchema, Access::kSchema}),
          .max_rows = Rows{roomy ? 1000 : dice.pick<std::uint64_t>({0, 5, 10, 10})},
          .max_catalog_rows = Rows{20},
          .max_bytes = roomy ? megabytes(4) : Bytes{dice.pick<std::uint64_t>({600, 20'000})},
          .max_rows_changed = Rows{dice.pick<std::uint64_t>({3, 10, 1000})},
          .max_rows_inserted = Limit<Rows>(Rows{dice.pick<std::uint64_t>({0, 3, 1000, 1000})}),
          .max_rows_changed_per_hour = dice.one_in(3) ? Limit<Rows>(Rows{20}) : Limit<Rows>(),
          .max_rows_dropped = Rows{dice.pick<std::uint64_t>({0, 5})},
          .max_cost = dice.one_in(5) ? Limit<double>(100) : std::nullopt,
          .statement_timeout = timeout(1),
          .idle_in_transaction_timeout = timeout(4),
          .transaction_timeout = timeout(12)};
}

// Writes the client's side of the conversation.
class Author {
 public:
  Author(Dice& dice, Scenario& scenario, bool calm)
      : dice_(dice), turns_(scenario.turns), sql_(dice, scenario), calm_(calm) {}

  void write_step() {
    const std::uint64_t kind = dice_.below(20);
    if (kind < 6) return write_query(1);
    if (kind < 10) return write_query(2 + dice_.below(3));
    if (kind < 18) return write_batch();
    if (kind < 19) return write_function_call();
    for (const std::string& sql : sql_.cursor_story()) ask(frontend::query(sql));
  }

 private:
  void say(std::string bytes, bool waits = false) { turns_.push_back({std::move(bytes), waits}); }
  // Not waiting for the answer makes a pipeline.
  void ask(std::string bytes) { say(std::move(bytes), !dice_.one_in(4)); }

  void write_query(std::uint64_t statements) {
    std::string sql;
    unsigned copies = 0;
    for (; statements > 0; --statements) {
      const bool copies_in = dice_.one_in(15);
      sql += (sql.empty() ? "" : "; ") + (copies_in ? sql_.copy_in() : sql_.any());
      copies += copies_in ? 1 : 0;
    }
    // An interruption ahead of such a COMMIT and one within it sound alike, but leave other states.
    if (!calm_ && sql.starts_with("commit") && sql.find(';') != std::string::npos)
      sql.insert(0, "begin; ");
    ask(frontend::query(sql));
    for (; copies > 0; --copies) write_copy_data();
  }

  void write_copy_data() {
    for (std::uint64_t left = dice_.below(6); left > 0; --left) {
      say(frontend::copy_data(dice_.one_in(15) ? "!" : "a row\n"));
    }
    say(dice_.one_in(6) ? frontend::copy_fail("no") : Writer(frontend::kCopyDone).finish());
  }

  void write_function_call() {
    constexpr std::uint32_t kLoread = 954;
    ask(Writer(frontend::kFunctionCall)
            .uint32(kLoread)
            .bytes(frontend::kNoArguments)
            .uint16(0)
            .finish());
  }

  void write_batch() {
    std::string bytes;
    for (std::uint64_t left = 1 + dice_.below(dice_.one_in(2) ? 1 : 5); left > 0; --left) {
      if (!bytes.empty() && dice_.one_in(5)) ask(std::exchange(bytes, {}) + frontend::flush());
      bytes += extended();
    }
    if (dice_.one_in(12)) {
      // libpq sends this Sync. Whether it is answered after an interruption is a race on any
      // server.
      say(std::exchange(bytes, {}) + run(sql_.copy_in()) + (calm_ ? frontend::sync() : ""));
      write_copy_data();
    }
    ask(bytes + frontend::sync());
  }

  std::string run(const std::string& sql) {
    return encode(frontend::Parse{.sql = sql}) + encode(frontend::Bind{}) +
           (dice_.one_in(2) ? frontend::describe(Target::kPortal, "") : "") +
           encode(frontend::Execute{});
  }

  std::string extended() {
    const std::string fetch_some = encode(frontend::Execute{"p", 4});
    const std::string bind_named = encode(frontend::Bind{.statement = "s"});
    switch (dice_.below(14)) {
      case 0:
        return encode(frontend::Close{Target::kStatement, "s"}) +
               encode(frontend::Parse{"s", sql_.data()}) +
               frontend::describe(Target::kStatement, "s");
      case 1:
        return bind_named + encode(frontend::Execute{});
      case 2:
        return encode(frontend::Close{Target::kPortal, "p"}) +
               encode(frontend::Parse{.sql = sql_.data()}) + encode(frontend::Bind{"p"}) +
               fetch_some + fetch_some;
      case 3:
        return fetch_some;
      case 4: {
        std::string inserts = run(sql_.short_insert());
        inserts += run(sql_.short_insert());
        return inserts + encode(frontend::Bind{}) + encode(frontend::Execute{});
      }
      default:
        return run(sql_.any(/*may_declare=*/false));
    }
  }

  Dice& dice_;
  std::vector<Turn>& turns_;
  SqlWriter sql_;
  bool calm_;
};

}  // namespace

Scenario invent_scenario(Dice& dice) {
  const bool calm = dice.one_in(4);
  Scenario scenario{invent_policy(dice, calm), calm ? Weather() : invent_weather(dice)};
  scenario.server_version = dice.pick({14, 15});
  Author author(dice, scenario, calm);
  for (std::uint64_t left = 2 + dice.below(10); left > 0; --left) author.write_step();

  const bool says_goodbye = !dice.one_in(3);
  scenario.turns.push_back({frontend::sync(), !says_goodbye || !dice.one_in(4)});
  if (says_goodbye) scenario.turns.push_back({frontend::terminate()});
  return scenario;
}

}  // namespace pgtether::simulation
// NOLINTEND(readability-avoid-return-with-void-value)
