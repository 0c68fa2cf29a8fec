#include <iterator>

#include "config/describe.h"
#include "config/sql_check.h"
#include "config/warnings.h"
#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class CheckTest : public LoadTest {
 protected:
  std::vector<std::string> warnings_of(const std::string& yaml) {
    return warnings(config_of(yaml), std::chrono::sys_days(std::chrono::year(2030) / 1 / 1));
  }
  std::vector<std::string> policy_warnings_of(const std::string& keys) {
    return warnings_of("policies: {p: {" + keys + "}}");
  }
};

TEST_F(CheckTest, ReferencePageIsUpToDate) {
  constexpr const char* kPath = "docs/configuration.md";
  std::ifstream file(kPath);
  const std::string page(std::istreambuf_iterator<char>(file), {});
  const std::string fresh = refresh_reference(page);
  ASSERT_THAT(fresh, AllOf(HasSubstr("`--upstream`"), HasSubstr("`PGTETHER_MAX_ROWS`")))
      << "run this test from the top of the checkout";
  if (std::getenv("PGTETHER_TEST_UPDATE_DOCS") != nullptr) {
    std::ofstream(kPath) << fresh;
  } else {
    EXPECT_TRUE(page == fresh) << kPath << " no longer matches config/keys.cc; to regenerate its "
                               << "tables, run this test with PGTETHER_TEST_UPDATE_DOCS=1";
  }
}

TEST_F(CheckTest, ExamplesLoadWithoutWarnings) {
  for (const char* name : {"HOME", "DB_PASSWORD", "ANALYST_SECRET", "FIXER_SECRET",
                           "ACME_CHAT_SECRET", "ACME_REPORTS_SECRET", "GLOBEX_CHAT_SECRET"}) {
    sources.environment[name] = name;
  }
  int examples = 0;
  for (const auto& example : std::filesystem::directory_iterator("config/examples")) {
    sources.file = example.path();
    EXPECT_THAT(warnings_of(""), IsEmpty()) << sources.file;
    ++examples;
  }
  EXPECT_GT(examples, 0);
}

TEST_F(CheckTest, DescriptionShowsWhatIsInForceAndNoSecret) {
  const std::string text = describe(config_of(R"(
upstream: postgres://app:hunter2@db/shop
state: redis://:hunter2@cache:6379/1
policies:
  default: {max_bytes: 1024kB, max_cost: 1e5, quotas: {per: 60min, rows: 20000}}
principals:
  a: {secret: hunter2, match: {address: 10.0.0.0/8}, settings: {app.id: 7, app.key: hunter2}}
)"));
  EXPECT_THAT(text, Not(HasSubstr("hunter2")));
  for (const char* line :
       {"state: redis://cache:6379/1\n", "server: db:5432\n", "password: (hidden)\n",
        "max_bytes: 1MB\n", "max_cost: 100000\n", "lock_timeout: 5s\n",
        "quotas: {per: 1h, rows: 20000, scope: principal}\n", "match.address: 10.0.0.0/8\n",
        "settings: app.id=7, app.key=(hidden)\n"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST_F(CheckTest, LimitsThatDefeatEachOtherAreFlagged) {
  EXPECT_THAT(policy_warnings_of(""), IsEmpty());
  EXPECT_THAT(policy_warnings_of("statement_timeout: 10min"),
              ElementsAre("policy p: statement_timeout (10min) is never reached, because "
                          "transaction_timeout (5min) comes first"));
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"statement_timeout: unlimited", "transaction_timeout still ends"},
      {"lock_timeout: 1min", "lock_timeout (1min) is never reached"},
      {"idle_in_transaction_timeout: 1h", "idle_in_transaction_timeout (1h) is never reached"},
      {"max_connections: 4", "max_concurrent (8) is never reached"},
      {"max_catalog_rows: 5", "max_catalog_rows is below max_rows"},
      {"access: schema, max_rows_changed: 0", "max_rows_changed is 0"},
      {"quotas: {per: 1h, rows: 5}", "because the quota of rows per 1h (5) comes first"},
      {"quotas: [{per: 1h, statements: 9}, {per: 1d, statements: 5}]", "per 1h (9) is never"},
      {"deny_functions: f, allow_functions: f", "f is in both"},
      {"mode: observe", "nothing is refused"},
  };
  for (const auto& [keys, warning] : cases) {
    EXPECT_THAT(policy_warnings_of(keys), ElementsAre(HasSubstr(warning))) << keys;
  }
}

TEST_F(CheckTest, PrincipalsThatNoClientCanBecomeAreFlagged) {
  EXPECT_THAT(warnings_of(R"(
principals:
  narrow: {match: {user: ci, address: 10.1.0.0/16}}
  wide: {match: {address: 10.0.0.0/8}}
  hidden: {match: {user: x, address: 10.2.0.0/16}}
  old: {secret: x, expires: 2029-12-31}
  misnamed: {secret: y, match: {user: other}}
)"),
              ElementsAre("principal hidden: wide comes first and matches all its clients",
                          "principal old: it has expired", HasSubstr("match.user leaves out")));
}

TEST_F(CheckTest, DangerousListenersAreFlagged) {
  EXPECT_THAT(warnings_of("{listen: ':1', allow_unchallenged: true}"),
              ElementsAre(HasSubstr("other machines share")));
  EXPECT_THAT(warnings_of("upstream: postgres://localhost:6433"),
              ElementsAre(HasSubstr("points back at it")));
}

TEST(SqlCheck, RefusalNamesTheCodeAndTheLevelNeeded) {
  const SqlCheck result = check_sql("select 1;\n delete\n from t", Policy{});
  EXPECT_TRUE(result.any_refused);
  EXPECT_THAT(
      result.text,
      AllOf(HasSubstr("1. select 1;\n   verdict: allowed\n"),
            HasSubstr("2. delete from t\n   verdict: refused with readonly_violation (25006)"),
            HasSubstr("needs:   read-write; policy default gives read-only")));
}

TEST(SqlCheck, BudgetsAndGateFollowTheStatement) {
  const Policy writer{.access = Access::kReadWrite, .max_cost = 50};
  EXPECT_THAT(check_sql("select * from t", Policy{}).text,
              AllOf(HasSubstr("budgets: max_rows 10000, max_bytes 16MB, statement_timeout 30s"),
                    HasSubstr("gated:   no")));
  EXPECT_THAT(check_sql("select * from pg_catalog.pg_class", Policy{}).text,
              HasSubstr("budgets: max_catalog_rows 200000"));
  EXPECT_THAT(check_sql("update t set a = 1", writer).text,
              AllOf(HasSubstr("budgets: max_rows_changed 1000, max_rows_inserted 100000, "
                              "max_rows_changed_per_hour 10000, max_rows_dropped 0, max_cost 50"),
                    HasSubstr("gated:   yes; it has no WHERE clause")));
  EXPECT_THAT(check_sql("prepare p as delete from t; execute p", writer).text,
              HasSubstr("2. execute p\n   verdict: allowed\n   needs:   read-write"));
}

TEST(SqlCheck, DatabaseOutsideTheScopeIsRefusedAndADisposableOneHasNoWriteBudget) {
  const Policy policy{.access = Access::kSchema, .disposable_databases = {"test_*"}};
  const DatabaseScope scope{.default_database = "test_shop"};
  EXPECT_TRUE(check_sql("drop database other", policy, scope).any_refused);
  EXPECT_FALSE(check_sql("drop database test_other", policy, scope).any_refused);
  EXPECT_THAT(check_sql("truncate t", policy, scope).text, Not(HasSubstr("max_rows_dropped")));
}

TEST(SqlCheck, ObservingPolicyRefusesNothing) {
  const SqlCheck result = check_sql("drop table t", Policy{.mode = Mode::kObserve});
  EXPECT_FALSE(result.any_refused);
  EXPECT_THAT(result.text, HasSubstr("enforce would refuse it"));
}

TEST(SqlCheck, PasswordInAStatementIsNotRepeated) {
  EXPECT_THAT(check_sql("alter role app PASSWORD 'hunter2'", Policy{}).text,
              AllOf(HasSubstr("alter role app PASSWORD …"), Not(HasSubstr("hunter2"))));
}

}  // namespace
}  // namespace pgtether::config
