#include <gtest/gtest.h>

#include "protocol/frontend.h"
#include "tests/session/dialogue.h"

namespace pgtether::session {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using protocol::frontend::query;

// The default timeouts apply: 30s for a statement, 60s idle in a transaction, 5min in all.
// Without write budgets no effect query comes between the messages that these tests are about.
Policy writer() {
  return {.access = Access::kReadWrite,
          .max_rows_changed = std::nullopt,
          .max_rows_dropped = std::nullopt};
}

// clang-format off

TEST(StatementTimeout, CancelsAtTheLimitAndRepeats) {
  play({}, {
      client_sends(query("table t")), server_gets("Q(table t)"),
      after(30s - 1ms), no_cancel_goes_up(),
      after(1ms), cancel_goes_up(), cancel_connection_closes(),
      after(249ms), no_cancel_goes_up(),
      after(1ms), cancel_goes_up(), cancel_connection_closes(),
      server_answers("E(57014) Z(I)"), client_gets("E(statement_timeout) Z(I)"),
      after(1h),
  });
}

TEST(StatementTimeout, BackendThatCarriesOnLosesItsConnection) {
  play({}, {
      client_sends(query("table t")), server_gets("Q(table t)"),
      after(30s), cancel_goes_up(),
      after(2s - 1ms), client_gets(""),
      after(1ms), client_gets("FATAL(statement_timeout)"), session_ends(),
  });
}

TEST(StatementTimeout, NoErrorIsWrittenIntoHalfARow) {
  play({}, {
      client_sends(query("table t")), server_gets("Q(table t)"),
      server_sends_bytes("D\0\0\1\0half"s),
      after(30s), cancel_goes_up(),
      after(2s), client_gets("part"), session_ends(),
  });
}

TEST(StatementTimeout, StalledCopyIsFailed) {
  play(writer(), {
      client_sends(query("copy t from stdin")), server_gets("P(copy t from stdin) B C D E H"),
      server_answers("1 2 3 n G"), client_gets("G"),
      after(30s), server_gets("f H"), cancel_goes_up(), cancel_connection_closes(),
      server_answers("E(57014)"), server_gets("S"),
      server_answers("Z(I)"), client_gets("E(statement_timeout) Z(I)"),
  });
}

TEST(StatementTimeout, ThatFindsNothingToFailStrikesAgain) {
  play({}, {
      client_sends_at_once(query("begin; table t")), server_gets("P(SELECT;begin; table t) H"),
      after(30s), cancel_goes_up(), cancel_connection_closes(),
      server_answers("several"), server_gets("S"),
      server_answers("Z(I)"), server_gets("Q(begin;)"),
      server_answers("C(BEGIN) Z(T)"), client_gets("C"), server_gets("Q( table t)"),
      after(20ms), cancel_goes_up(),
  });
}

TEST(Commit, ThatOutlivesTheCancelIsReportedAsASuccess) {
  play(writer(), {
      client_sends(query("delete from t")), server_gets("P(delete from t) B C D E H"),
      server_answers("1 2 3 n C(DELETE 1)"), server_gets("S"),
      after(30s), cancel_goes_up(), cancel_connection_closes(),
      server_answers("Z(I)"), client_gets("C Z(I)"),
  });
}

TEST(Commit, WithoutAnAnswerHasAnUnknownOutcome) {
  play(writer(), {
      client_sends(query("commit")), server_gets("Q(commit)"),
      after(30s), cancel_goes_up(),
      after(5s - 1ms), client_gets(""),
      after(1ms), client_gets("FATAL(08007)"), session_ends(),
  });
  play(writer(), {
      client_sends(query("commit")), server_gets("Q(commit)"),
      server_hangs_up(), client_gets("FATAL(08007)"), session_ends(),
  });
}

TEST(Commit, BehindItsOwnParseHasAnUnknownOutcome) {
  play(writer(), {
      client_sends_at_once(run("commit")), server_gets("P(commit) B E H"),
      server_hangs_up(), client_gets("FATAL(08007)"), session_ends(),
  });
}

TEST(Commit, WhoseCancelNeverEndsIsNotCalledAFailure) {
  play(writer(), {
      client_sends(query("commit")), server_gets("Q(commit)"),
      client_cancels(), cancel_goes_up(), server_answers("C(COMMIT) Z(I)"),
      after(2s), client_gets("FATAL(08007)"), session_ends(),
  });
}

TEST(IdleInTransactionTimeout, CoversAnExecuteLeftWithoutSync) {
  play(writer(), {
      client_sends(run("delete from t")), server_gets("P(delete from t) B E H"),
      server_answers("1 2 C(DELETE 1)"), client_gets("1 2 C"),
      after(60s - 1ms), client_gets(""),
      after(1ms), client_gets("FATAL(idle_in_transaction_timeout)"), session_ends(),
  });
}

TEST(TransactionTimeout, RunsOnAcrossStatements) {
  play({.transaction_timeout = 90s}, {
      client_sends(query("begin")), server_gets("Q(begin)"),
      server_answers("C(BEGIN) Z(T)"), client_gets("C Z(T)"),
      after(50s),
      client_sends(query("select")), server_gets("Q(select)"),
      server_answers("C(SELECT 0) Z(T)"), client_gets("C Z(T)"),
      after(40s - 1ms), client_gets(""),
      after(1ms), client_gets("FATAL(transaction_timeout)"), session_ends(),
  });
}

TEST(TransactionTimeout, IsNotLostOnAStatementThatCannotFail) {
  play({.statement_timeout = {}, .transaction_timeout = 10s}, {
      client_sends(query("begin")), server_gets("Q(begin)"),
      server_answers("C(BEGIN) Z(T)"), client_gets("C Z(T)"),
      client_sends(query("savepoint a") + query("savepoint b")), server_gets("Q(savepoint a)"),
      after(10s), cancel_goes_up(), cancel_connection_closes(),
      server_answers("C(SAVEPOINT) Z(T)"),
      client_gets("C Z(T) FATAL(transaction_timeout)"), session_ends(),
  });
}

TEST(ClientCancel, ThatComesTooLateInventsNoErrorWhereThereIsNoGate) {
  play({.mode = Mode::kObserve}, {
      client_sends(query("delete from t returning a")), server_gets("Q(delete from t returning a)"),
      client_cancels(), cancel_goes_up(), cancel_connection_closes(),
      server_answers("T D*2 C(DELETE 2) Z(I)"), client_gets("T D*2 C Z(I)"),
  });
}

TEST(ClientCancel, IsPassedOnOnlyWhileTheServerWorks) {
  play({}, {
      client_cancels(), no_cancel_goes_up(),
      client_sends(query("table t")), server_gets("Q(table t)"),
      client_cancels(), cancel_goes_up(), cancel_connection_closes(),
      server_answers("E(57014) Z(I)"), client_gets("E(57014) Z(I)"), observer_hears(""),
  });
}

TEST(ClientHangingUp, NeverReleasesAHeldSync) {
  play(writer(), {
      client_sends(query("delete from t")), server_gets("P(delete from t) B C D E H"),
      client_hangs_up(), session_ends(),
      server_answers("1 2 3 n C(DELETE 1)"), server_gets(""),
  });
}

// clang-format on

}  // namespace
}  // namespace pgtether::session
