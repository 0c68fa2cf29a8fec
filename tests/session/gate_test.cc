#include <gtest/gtest.h>

#include "protocol/frontend.h"
#include "tests/session/dialogue.h"

namespace pgtether::session {
namespace {

using namespace std::string_literals;
using protocol::frontend::query;
using protocol::frontend::sync;

Policy reader() { return {.max_rows = Rows{2}}; }
Policy writer() { return {.access = Access::kReadWrite, .max_rows = Rows{2}}; }

// clang-format off

TEST(Read, CostsOneRoundTrip) {
  play(reader(), {
      client_sends(query("table t")),         server_gets("Q(table t)"),
      server_answers("T D*2 C(SELECT 2) Z(I)"), client_gets("T D*2 C Z(I)"),
      client_sends_at_once(run("table t") + sync()), server_gets("P(table t) B E S"),
      server_answers("1 2 D C(SELECT 1) Z(I)"), client_gets("1 2 D C Z(I)"),
  });
}

TEST(Read, TripHoldsTheNextQueryUntilTheCancelHasLanded) {
  play(reader(), {
      client_sends(query("table t") + query("select 1")), server_gets("Q(table t)"),
      server_answers("T D*3"), client_gets("T D*2"), cancel_goes_up(),
      server_answers("D*2 C(SELECT 5) Z(I)"), client_gets(""), server_gets(""),
      cancel_connection_closes(), client_gets("E(row_limit) Z(I)"), server_gets("Q(select 1)"),
      observer_hears("row_limit"),
  });
}

TEST(Read, TripAbortsABlockThatTheCancelMissed) {
  play(reader(), {
      client_sends(query("begin")), server_gets("Q(begin)"),
      server_answers("C(BEGIN) Z(T)"), client_gets("C Z(T)"),
      client_sends(query("table t")), server_gets("Q(table t)"),
      server_answers("T D*3"), cancel_goes_up(), cancel_connection_closes(),
      server_answers("C(SELECT 3) Z(T)"), server_gets("poison H"),
      server_answers("poisoned"), server_gets("S"),
      server_answers("Z(E)"), client_gets("T D*2 E(row_limit) Z(E)"),
  });
}

TEST(Read, RowThatWouldCrossMaxBytesIsNeverStarted) {
  play({.max_bytes = Bytes{30}}, {
      client_sends(query("table t")), server_gets("Q(table t)"),
      server_answers("T D(four)*2 D"), cancel_goes_up(), cancel_connection_closes(),
      server_answers("E(57014) Z(I)"), client_gets("T D*2 E(byte_limit) Z(I)"),
  });
}

TEST(Write, CommitsOnlyOnceItHasEndedWithinBudget) {
  play(writer(), {
      client_sends(query("delete from t where a returning a")),
      server_gets("P(delete from t where a returning a) B C D E measure H"),
      server_answers("prepared 1 2 3 T D*2 C(DELETE 2)"), server_gets(""),
      server_answers("deleted(2)"), server_gets("S"), client_gets("T D*2"),
      server_answers("Z(I)"), client_gets("C Z(I)"),
  });
}

TEST(Write, ErrorAtCommitTakesThePlaceOfTheTag) {
  play(writer(), {
      client_sends(query("delete from t where a")),
      server_gets("P(delete from t where a) B C D E measure H"),
      server_answers("prepared 1 2 3 n C(DELETE 2) deleted(2)"), server_gets("S"),
      server_answers("E(23503) Z(I)"), client_gets("E(23503) Z(I)"),
  });
}

TEST(Write, RowsThatTheTagOmitsAbortBeforeTheSync) {
  play(writer(), {
      client_sends(run("delete from t where a") + run("select 1") + sync()),
      server_gets("P(delete from t where a) B E measure H"),
      server_answers("1 2 prepared C(DELETE 1) deleted(1001)"), server_gets("poison H"),
      server_answers("poisoned"), server_gets("S"),
      server_answers("Z(I)"), client_gets("1 2 E(rows_changed_limit) Z(I)"),
  });
}

TEST(Write, ServerThatDoesNotAbortNeverGetsTheSync) {
  play(writer(), {
      client_sends(run("delete from t where a") + sync()),
      server_gets("P(delete from t where a) B E measure H"),
      server_answers("1 2 prepared C(DELETE 1001) deleted(1001)"), server_gets("poison H"),
      server_answers("3 C(SELECT 0)"), client_gets("1 2 FATAL(08P01)"), server_gets(""),
      session_ends(),
  });
}

TEST(Write, InsideABlockIsMeasuredInItsOwnRoundTrip) {
  play(writer(), {
      client_sends(query("begin")), server_gets("Q(begin)"),
      server_answers("C(BEGIN) Z(T)"), client_gets("C Z(T)"),
      client_sends(query("delete from t where a")),
      server_gets("S Q(delete from t where a) measure S"),
      server_answers("prepared Z(T) C(DELETE 1) Z(T) deleted(1000) Z(T)"), client_gets("C Z(T)"),
      client_sends(query("delete from t where a")),
      server_gets("S Q(delete from t where a) measure S"),
      server_answers("bound Z(T) C(DELETE 1) Z(T) deleted(2000) Z(T)"), client_gets("C Z(T)"),
  });
}

TEST(Write, DeferredTriggersAreMeasuredBeforeTheCommit) {
  play(writer(), {
      client_sends(query("delete from t where a")),
      server_gets("P(delete from t where a) B C D E measure H"),
      server_answers("prepared 1 2 3 n C(DELETE 1) deferred(1)"),
      server_gets("own(BEGIN) own(SET CONSTRAINTS ALL IMMEDIATE) measure H"),
      server_answers("own bound own deferred(1001)"), server_gets("poison H"),
      server_answers("poisoned"), server_gets("S"),
      server_answers("Z(E)"), server_gets("own(ROLLBACK) S"),
      server_answers("own Z(I)"), client_gets("E(rows_changed_limit) Z(I)"),
  });
}

TEST(Write, PlainInsertsRunBackToBackAndOnlyTheirCommitWaits) {
  const std::string insert = run("insert into t values (1)");
  play(writer(), {
      client_sends(insert + insert + sync()),
      server_gets("P(insert into t values (1)) B E measure P(insert into t values (1)) B E measure H"),
      server_answers("1 2 prepared C(INSERT 0 1) deleted(1000) 1 2 bound C(INSERT 0 1) deleted(2000)"),
      server_gets("S"),
      server_answers("Z(I)"), client_gets("1 2 C 1 2 C Z(I)"),
  });
}

TEST(Write, TripInAPipelineHidesTheInsertsBehindIt) {
  const std::string insert = run("insert into t values (1)");
  play(writer(), {
      client_sends(insert + insert + sync()),
      server_gets("P(insert into t values (1)) B E measure P(insert into t values (1)) B E measure H"),
      server_answers("1 2 prepared C(INSERT 0 1) deleted(1001)"),
      cancel_goes_up(), cancel_connection_closes(),
      server_answers("1 2 bound C(INSERT 0 1) deleted(1001)"), server_gets("poison H"),
      server_answers("poisoned"), server_gets("S"),
      server_answers("Z(I)"), client_gets("1 2 E(rows_changed_limit) Z(I)"),
  });
}

TEST(Write, CountersThatAFailedStatementLeftAreFlushed) {
  play(writer(), {
      client_sends(query("delete from t where a")),
      server_gets("P(delete from t where a) B C D E measure H"),
      server_answers("prepared 1 2 3 n E(23503)"), server_gets("S"),
      server_answers("Z(I)"), server_gets("own(SELECT pg_catalog.pg_stat_force_next_flush()) S"),
      server_answers("own(1) Z(I)"), client_gets("E(23503) Z(I)"),
  });
}

TEST(Script, GoesUpOneStatementAtATimeAndATripRollsItBack) {
  play(reader(), {
      client_sends(query("select 1;table t;select 3")),
      server_gets("P(SELECT;select 1;table t;select 3) H"),
      server_answers("N(truncated) several"), server_gets("S"), client_gets("N"),
      server_answers("Z(I)"), server_gets("own(BEGIN) S"),
      server_answers("own Z(T)"), server_gets("Q(select 1;)"),
      server_answers("N(truncated) T D C(SELECT 1) Z(T)"), server_gets("Q(table t;)"),
      server_answers("T D*3"), cancel_goes_up(), cancel_connection_closes(),
      server_answers("E(57014) Z(E)"), server_gets("poison H"),
      server_answers("poisoned"), server_gets("S"),
      server_answers("Z(E)"), server_gets("own(ROLLBACK) S"),
      server_answers("own Z(I)"), client_gets("T D C T D*2 E(row_limit) Z(I)"),
  });
}

TEST(Refusal, YieldsToTheServersSyntaxError) {
  play(reader(), {
      client_sends(query("delete from t")), server_gets("P(SELECT;delete from t) H"),
      server_answers("several"), server_gets("S"),
      server_answers("Z(I)"), client_gets("E(readonly_violation) Z(I)"),
      client_sends(query("delete t")), server_gets("P(SELECT;delete t) H"),
      server_answers("E(42601)"), server_gets("S"),
      server_answers("Z(I)"), client_gets("E(42601) Z(I)"),
      observer_hears("readonly_violation"),
  });
}

TEST(Observe, ReportsOnceAndChangesNothing) {
  play({.mode = Mode::kObserve, .max_rows = Rows{2}}, {
      client_sends(query("delete from t returning a")), server_gets("Q(delete from t returning a)"),
      server_answers("T D*5 C(DELETE 5) Z(I)"), client_gets("T D*5 C Z(I)"),
      observer_hears("readonly_violation row_limit"),
  });
}

TEST(Framing, ClientsUnknownMessageEndsTheSession) {
  play(reader(), {client_sends("?\0\0\0\4"s), client_gets("FATAL(08P01)"), session_ends()});
}

TEST(Framing, OversizedMessageIsRefusedOnItsHeader) {
  play(reader(), {
      client_sends("Q\x10\0\0\0"s), client_gets("FATAL(message_too_large)"), session_ends(),
  });
}

TEST(Framing, ServerThatCannotBeFollowedEndsTheSession) {
  for (const std::string& bytes : {"D\0\0\0\3"s, "Z\0\0\0\5?"s, "1\0\0\0\4"s, "?\0\0\0\4"s}) {
    play(reader(), {
        client_sends(query("table t")), server_gets("Q(table t)"),
        server_sends_bytes(bytes), client_gets("FATAL(08P01)"), session_ends(),
    });
  }
}

// clang-format on

}  // namespace
}  // namespace pgtether::session
