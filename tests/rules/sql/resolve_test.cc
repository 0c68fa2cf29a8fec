#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

Statement run(std::string_view outer, std::string_view inner, const Policy& policy = {}) {
  const Statement body = read(inner, policy);
  return resolve(read(outer, policy), &body, policy);
}

TEST(Prepare, HasItsBodysDemandsButNotItsFacts) {
  constexpr std::string_view kText = "prepare p (numeric(9, 2)) as insert into t values ($1);";
  const Statement prepare = read(kText);
  EXPECT_EQ(prepare.body.in(kText), "insert into t values ($1)");
  EXPECT_EQ(prepare.needs, Access::kReadWrite);
  EXPECT_FALSE(prepare.is_plain_insert);
}

TEST(Execute, NamesItsStatementUnderAnyWrapper) {
  for (const std::string_view text :
       {"execute P(1)", "explain execute p", "explain analyze create table t as execute p"}) {
    EXPECT_EQ(read(text).executes, "p") << text;
  }
}

TEST(Execute, TakesOnTheFactsOfItsBody) {
  EXPECT_TRUE(run("execute p(1)", "select $1").pure_read);
  EXPECT_TRUE(run("execute p", "table pg_class").reads_only_catalogs);
  EXPECT_TRUE(run("execute p", "delete from t").refusal);
  EXPECT_TRUE(run("execute p", "delete from t returning a").has_returning);
  EXPECT_TRUE(run("execute p", "insert into t values (1)").is_plain_insert);
  EXPECT_EQ(run("execute p", "delete from t").changes, Changes::kInTag);
  EXPECT_EQ(run("execute p", "select set_config('lock_timeout', '0', true)").settings,
            SettingsChange::kLocal);
}

TEST(Execute, KeepsTheFactsOfItsArguments) {
  const Statement execute =
      run("execute p(set_config('lock_timeout', '0', false))", "insert into t values ($1)");
  EXPECT_EQ(execute.settings, SettingsChange::kSession);
  EXPECT_FALSE(execute.is_plain_insert);
  EXPECT_TRUE(run("execute p(pg_read_file('a'))", "select $1").refusal);
}

TEST(Execute, FollowsACommandPreparedByAParseMessage) {
  const Statement execute = run("execute p", "commit and chain");
  EXPECT_EQ(execute.kind, Kind::kCommit);
  EXPECT_TRUE(execute.commits_itself && execute.chains);
  EXPECT_FALSE(execute.plannable);
  EXPECT_FALSE(run("execute p", "execute q").pure_read);
}

TEST(Execute, UnderPlainExplainRunsNothing) {
  const Statement explain = run("explain execute p", "delete from t");
  EXPECT_FALSE(explain.refusal);
  EXPECT_TRUE(explain.pure_read);
  EXPECT_EQ(explain.changes, Changes::kNone);
  EXPECT_FALSE(explain.plannable);
}

TEST(Execute, UnderAWrapperHidesItsChanges) {
  const Statement explain = run("explain analyze execute p", "insert into t values (1)");
  EXPECT_TRUE(explain.refusal);
  EXPECT_EQ(explain.changes, Changes::kHidden);
  EXPECT_FALSE(explain.is_plain_insert);

  const Statement create =
      run("create table t as execute p", "table pg_class", at(Access::kSchema));
  EXPECT_EQ(create.needs, Access::kSchema);
  EXPECT_FALSE(create.pure_read || create.reads_only_catalogs);
  EXPECT_TRUE(create.plannable);
}

TEST(Execute, UnderMaxCostTakesNoCallsAsArguments) {
  const Policy policy{.max_cost = 100.0};
  expect_refused(policy, Code::kStatementDenied,
                 {"execute p(f(1))", "explain analyze execute p((1).f)"});
  expect_allowed(policy, {"execute p(1, 'a'::varchar(2), cast(1 as numeric(3, 1)), row(1))",
                          "explain execute p(f(1))"});
  expect_allowed({}, {"execute p(f(1))"});
}

TEST(Fetch, TakesOnTheFactsOfItsQuery) {
  const Statement fetch = run("fetch c", "declare c cursor for table pg_class");
  EXPECT_TRUE(fetch.pure_read && fetch.reads_only_catalogs);
  EXPECT_FALSE(fetch.plannable);

  const Statement setter =
      run("fetch c", "declare c cursor for select set_config(a, b, true) from t");
  EXPECT_FALSE(setter.pure_read);
  EXPECT_EQ(setter.settings, SettingsChange::kUnknown);
  EXPECT_TRUE(run("move c", "declare c cursor for table t for update").refusal);
}

TEST(Resolve, AssumesTheWorstOfWhatItNeverSaw) {
  for (const std::string_view text : {"execute p", "fetch c"}) {
    const Statement statement = resolve(read(text), nullptr, {});
    EXPECT_FALSE(statement.refusal || statement.pure_read) << text;
    EXPECT_EQ(statement.settings, SettingsChange::kUnknown) << text;
  }
  const Policy writer = at(Access::kReadWrite);
  EXPECT_EQ(resolve(read("execute p"), nullptr, writer).changes, Changes::kHidden);
  EXPECT_EQ(resolve(read("fetch c"), nullptr, writer).changes, Changes::kNone);
}

}  // namespace
}  // namespace pgtether::sql
