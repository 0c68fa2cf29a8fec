#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

void expect_change(SettingsChange change, Texts texts, const Policy& policy = {}) {
  expect_allowed(policy, texts);
  for (const std::string_view text : texts) EXPECT_EQ(read(text, policy).settings, change) << text;
}

Policy pinned() {
  return {.access = Access::kUnrestricted,
          .pinned_settings = {"app.tenant", "role", "session_authorization", "search_path",
                              "timezone"}};
}

TEST(WhatDiscardAllLeaves, IsTheSeedAndTheNamesOfCustomSettings) {
  for (const std::string_view text :
       {"set seed = 0.5", "select pg_catalog.SetSeed(0.5)", "set local app.who = me",
        "reset \"app.who\"", "select set_config('app.who', 'me', true)",
        "select set_config($1, 'me', true)", "explain analyze select setseed(0)", "do ''",
        "select (0.5::float8).setseed", "select x.setseed from abs(0.5::float8) x",
        "create function f() returns void language sql as 'set app.who = me'",
        "alter function f set app.who = me", "alter role app set app.who = me",
        "alter database shop set app.who = me"}) {
    EXPECT_TRUE(read(text).outlasts_discard) << text;
  }
  for (const std::string_view text :
       {"set cpu_tuple_cost = 0.5", "select set_config('search_path', 'a.b', false)",
        "select setseed, seed from app.who", "reset all", "discard all",
        "alter table t set schema app"}) {
    EXPECT_FALSE(read(text).outlasts_discard) << text;
  }
}

TEST(ManagedSettings, AreReportedAndNotRefused) {
  expect_change(
      SettingsChange::kSession,
      {"set statement_timeout = 0", "SET SESSION \"Lock_Timeout\" TO '1h'",
       "set U&\"statement\\005ftimeout\" = 0", "set default_transaction_read_only = off",
       "set client_connection_check_interval=-1",
       "set session characteristics as transaction isolation level serializable, read write",
       "set session session characteristics as transaction read write",
       "select set_config('idle_in_transaction_session_timeout', '0', false)"});
  expect_change(SettingsChange::kLocal,
                {"set local statement_timeout = 0", "select set_config('lock_timeout', $1, true)"});
  expect_change(SettingsChange::kReset, {"reset lock_timeout", "set statement_timeout to default",
                                         "reset all", "discard all"});
}

TEST(ManagedSettings, MayChangeWhereTheNameIsNotSeen) {
  expect_change(SettingsChange::kUnknown,
                {"select set_config(name, 'a', false) from pg_settings",
                 "select set_config('lock_' || 'timeout', '0', false)",
                 "select set_config('lock_'\n'timeout', '0', false)",
                 "select set_config(E'lock\\x5ftimeout', '0', false)",
                 "select set_config('lock_timeout!'::varchar(12), '0', false)",
                 "select set_config('lock_timeout', '0', true), set_config('statement_timeout', "
                 "'0', false)"});
  expect_change(SettingsChange::kUnknown,
                {"update pg_catalog.pg_settings set setting = '0'", "do 'begin end'", "call p()"},
                at(Access::kSchema));
}

TEST(ManagedSettings, MayChangeWhereTheNameIsOver1024Bytes) {
  const std::string name = "a." + std::string(1022, 'b');
  expect_change(SettingsChange::kNone, {"select set_config('" + name + "', '0', false)"});
  expect_change(SettingsChange::kUnknown, {"select set_config('" + name + "b', '0', false)"});
}

TEST(ManagedSettings, AreLeftAloneByOthers) {
  expect_change(SettingsChange::kNone,
                {"set work_mem = 1", "reset work_mem", "set local.statement_timeout = 0",
                 "set a = statement_timeout",
                 "set session characteristics as transaction isolation level serializable",
                 "show statement_timeout", "select set_config('search_path', '', false)",
                 "prepare p as select set_config($1, $2, false)"});
}

TEST(PinnedSettings, CannotBeSet) {
  expect_refused(pinned(), Code::kStatementDenied,
                 {"set app.tenant = 'b'",
                  "set local \"App\".\"Tenant\" to b",
                  "set \"app.tenant\" = 'default'",
                  "set role x",
                  "set local role none",
                  "set role to x",
                  "set session role = 'x'",
                  "set session authorization x",
                  "set session session authorization 'x'",
                  "set local session authorization x",
                  "set session_authorization = x",
                  "set schema 'a'",
                  "set time zone 'UTC'",
                  "select set_config('app.tenant', 'b', true)",
                  "select set_config('ROLE', null, true)",
                  "select set_config($1, 'b', true)",
                  "prepare p as select set_config('role', $1, true)",
                  "do 'begin end'",
                  "update pg_settings set setting = 'a'",
                  "with a as (update only pg_settings set setting = 'a') select 1",
                  "create function f() returns int set work_mem = 1 set app.tenant = 'b' return 1",
                  "create function f() returns text language sql as $$ select set_config('role', "
                  "'x', true) $$",
                  "alter function f(int) set role x"});
}

TEST(CostConstants, CannotBeSetUnderMaxCost) {
  const Texts changes = {"set seq_page_cost = 0", "SET LOCAL \"CPU_Tuple_Cost\" TO 0",
                         "select set_config('cpu_operator_cost', $1, true)",
                         "alter function f set random_page_cost = 0"};
  const Policy limited{.access = Access::kSchema, .max_cost = 100};

  expect_refused(limited, Code::kStatementDenied, changes);
  expect_allowed(at(Access::kSchema), changes);
  expect_allowed(limited, {"reset seq_page_cost", "set enable_seqscan = off", "set work_mem = 64"});
}

TEST(PinnedSettings, CanBeReset) {
  expect_change(
      SettingsChange::kReset,
      {"reset app.tenant", "set app.tenant to default", "reset role", "set role to default",
       "reset all", "discard all", "set session authorization default",
       "reset session authorization", "set time zone local"},
      pinned());
}

TEST(PinnedSettings, LeaveOthersFree) {
  expect_allowed(pinned(), {"set app.other = 1", "select set_config('app.other', $1, true)",
                            "update t set role = 'a'", "alter function f set schema s",
                            "create procedure p() begin atomic update t set role = 1; end"});
}

}  // namespace
}  // namespace pgtether::sql
