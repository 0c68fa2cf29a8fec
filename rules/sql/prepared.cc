#include "rules/sql/prepared.h"

#include <string>
#include <utility>

#include "rules/sql/calls.h"
#include "rules/sql/query.h"

namespace pgtether::sql {
namespace {

void read_name_or_all(Reading& reading, Kind kind) {
  reading.statement.kind = kind;
  if (!reading.tokens.accept("all")) reading.statement.name = reading.take_name();
}

}  // namespace

void read_prepare(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  std::string name = reading.take_name();
  tokens.skip_past("as");
  const std::size_t start = tokens.offset();
  read_query(reading);
  // The body's demands stand, but nothing of it runs yet.
  reading.statement = {
      .kind = Kind::kPrepare, .name = std::move(name), .body = reading.span_from(start)};
  reading.is_read = false;
}

void read_execute(Reading& reading) {
  reading.statement.executes = reading.take_name();
  reading.computes_arguments = read_calls(reading);
  reading.statement.plannable = Plannable{.span = reading.span_from(reading.command_start)};
  reading.is_read = true;
}

void read_deallocate(Reading& reading) {
  if (reading.tokens.following().is_name()) reading.tokens.accept("prepare");
  read_name_or_all(reading, Kind::kDeallocate);
}

void read_declare(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  Statement& statement = reading.statement;
  statement.kind = Kind::kDeclare;
  statement.name = reading.take_name();
  while (!tokens.done() && !tokens.accept("for")) {
    if (tokens.accept("with hold")) {
      statement.with_hold = true;
    } else if (tokens.take().is("binary")) {
      statement.binary = true;
    }
  }
  read_query(reading);
  statement.routine = Routine::kNone;
  statement.plannable = Plannable{.span = reading.span_from(reading.command_start)};
  // The query runs during the commit, after the last chance to verify the settings.
  if (statement.with_hold && reading.hides_setting_name) {
    reading.demands.require_for_call(Access::kReadWrite,
                                     "a cursor WITH HOLD that computes the name for set_config");
  }
}

void read_fetch(Reading& reading) {
  Token last;
  while (!reading.tokens.done()) last = reading.tokens.take();
  reading.statement.kind = Kind::kFetch;
  reading.statement.name = reading.tokens.name_of(last).view();
  reading.is_read = true;
}

void read_close(Reading& reading) { read_name_or_all(reading, Kind::kClose); }

}  // namespace pgtether::sql
