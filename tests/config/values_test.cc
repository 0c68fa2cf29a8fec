#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

using ValuesTest = LoadTest;

TEST_F(ValuesTest, CountsAreReadAsPeopleTypeThem) {
  for (const std::string text :
       {"10000", "10_000", "10,000", "10 000", "' 10000 '", "1e4", "10000.0", "010000"}) {
    EXPECT_EQ(policy_of("max_rows: " + text).max_rows, Rows{10'000}) << text;
  }
  EXPECT_EQ(policy_of("max_rows: 1,000,000").max_rows, Rows{1'000'000});
  EXPECT_EQ(policy_of("max_rows: 0").max_rows, Rows{0});
  EXPECT_EQ(policy_of("max_rows: Unlimited").max_rows, std::nullopt);
  EXPECT_EQ(policy_of("max_cost: 1,500.25").max_cost, 1500.25);
}

TEST_F(ValuesTest, DoubtfulCountsAreRefused) {
  EXPECT_THAT(policy_error_of("max_rows: 10.000"), HasSubstr("\"10.000\" is ambiguous"));
  EXPECT_THAT(policy_error_of("max_rows: -1"), HasSubstr("write unlimited"));
  EXPECT_THAT(policy_error_of("max_rows: 1.5"), HasSubstr("not a whole number"));
  EXPECT_THAT(policy_error_of("max_rows: 99999999999999999999"), HasSubstr("out of range"));
  for (const std::string text : {"1,5", "0,500", "10,0000", "10k", "0x10", "nan", "inf", "''"}) {
    EXPECT_THAT(policy_error_of("max_rows: " + text), HasSubstr("is not a number")) << text;
  }
  EXPECT_EQ(error_of("workers: 0"),
            "a.yaml:1: workers: \"0\" is out of range; it must be from 1 to 256");
}

TEST_F(ValuesTest, SizesTakeUnitsInAnyCase) {
  for (const std::string text : {"1MB", "1 mb", "1,024kB", "1048576"}) {
    EXPECT_EQ(policy_of("max_bytes: " + text).max_bytes, megabytes(1)) << text;
  }
  EXPECT_EQ(policy_of("max_bytes: 0").max_bytes, Bytes{0});
  EXPECT_THAT(policy_error_of("max_bytes: 1,5MB"), HasSubstr("is not a size"));
  EXPECT_THAT(error_of("max_message_size: 2GB"), HasSubstr("from 1kB to 1GB"));
}

TEST_F(ValuesTest, DurationsNeedAUnit) {
  for (const std::string text : {"90s", "90 S", "1.5min", "90,000ms"}) {
    EXPECT_EQ(policy_of("statement_timeout: " + text).statement_timeout, 90s) << text;
  }
  EXPECT_EQ(policy_error_of("statement_timeout: 30"),
            "a.yaml:3: statement_timeout: \"30\" needs a unit: ms, s, min, h or d");
  EXPECT_THAT(policy_error_of("statement_timeout: -5s"), HasSubstr("is not a duration"));
}

TEST_F(ValuesTest, ZeroDurationPointsToUnlimitedWhereThatIsAllowed) {
  for (const std::string text : {"0", "0s", "0.0001s"}) {
    EXPECT_THAT(policy_error_of("lock_timeout: " + text), HasSubstr("write unlimited")) << text;
  }
  EXPECT_EQ(policy_of("lock_timeout: UNLIMITED").lock_timeout, std::nullopt);
  EXPECT_THAT(error_of("login_timeout: 0s"), HasSubstr("at least 1ms"));
}

TEST_F(ValuesTest, TimeoutsFitPostgresql) {
  EXPECT_EQ(policy_of("statement_timeout: 2147483647ms").statement_timeout, 2'147'483'647ms);
  EXPECT_THAT(policy_error_of("statement_timeout: 2147483648ms"), HasSubstr("PostgreSQL's limit"));
}

TEST_F(ValuesTest, WordsIgnoreLetterCase) {
  EXPECT_EQ(policy_of("access: Read_Write").access, Access::kReadWrite);
  EXPECT_EQ(policy_of("mode: OBSERVE").mode, Mode::kObserve);
  const Config config =
      config_of("{allow_unchallenged: Yes, upstream_pooling: Session, log_level: WARNING}");
  EXPECT_TRUE(config.allow_unchallenged);
  EXPECT_EQ(config.upstream_pooling, UpstreamPooling::kSession);
  EXPECT_EQ(config.log_level, "warn");
}

TEST_F(ValuesTest, FunctionNamesAreFoldedAndChecked) {
  EXPECT_THAT(policy_of("deny_functions: [PG_Sleep*, crypt]").deny_functions,
              ElementsAre("pg_sleep*", "crypt"));
  EXPECT_THAT(policy_of("allow_functions: a, b").allow_functions, ElementsAre("a", "b"));
  for (const std::string text : {"public.f", "f()", "a*b"}) {
    EXPECT_THAT(policy_error_of("deny_functions: " + text), HasSubstr("not a function's name"));
  }
}

TEST_F(ValuesTest, ListenTakesEveryFormOfAddress) {
  const auto listener = [&](const std::string& text) {
    return to_string(config_of("listen: '" + text + "'").listen.at(0));
  };
  EXPECT_EQ(listener("db.internal:7000"), "db.internal:7000");
  EXPECT_EQ(listener("[::1]:7000"), "[::1]:7000");
  EXPECT_EQ(listener(":7000"), "*:7000");
  EXPECT_EQ(listener("*:7000"), "*:7000");
  EXPECT_EQ(listener("7000"), "127.0.0.1:7000");
  EXPECT_EQ(listener("0"), "127.0.0.1:0");
  EXPECT_EQ(listener("/run/pgtether/"), "/run/pgtether/.s.PGSQL.6433");
  EXPECT_EQ(listener("/run/.s.PGSQL.7000"), "/run/.s.PGSQL.7000");
  EXPECT_EQ(listener("/run/proxy.sock"), "/run/proxy.sock");
  EXPECT_EQ(config_of("listen: [1, 2]").listen.size(), 2);
  EXPECT_EQ(config_of("listen: 1, 2, /tmp").listen.size(), 3);

  for (const std::string text : {"localhost", "::1", "host:65536", "[nope]:1", "tcp://host:1"}) {
    EXPECT_THAT(error_of("listen: '" + text + "'"), HasSubstr("is not an address")) << text;
  }
  EXPECT_THAT(error_of("listen: []"), HasSubstr("is empty"));
}

TEST_F(ValuesTest, QuotasAreTheSameInAFileAndAFlag) {
  const std::string yaml = "[{per: hour, statements: 9}, {per: 30d, time: 2h, scope: tenant}]";
  const std::vector<Quota> from_file = policy_of("quotas: " + yaml).quotas;
  sources.flags = {{"quotas", yaml}};
  for (const auto& quotas : {from_file, policy_of("quotas: []").quotas}) {
    ASSERT_EQ(quotas.size(), 2);
    EXPECT_EQ(quotas[0].per, 1h);
    EXPECT_EQ(quotas[0].statements, 9);
    EXPECT_EQ(quotas[0].rows, std::nullopt);
    EXPECT_EQ(quotas[0].scope, Quota::Scope::kPrincipal);
    EXPECT_EQ(quotas[1].per, 720h);
    EXPECT_EQ(quotas[1].time, 2h);
    EXPECT_EQ(quotas[1].scope, Quota::Scope::kTenant);
  }
}

TEST_F(ValuesTest, QuotaNeedsAWindowAndALimit) {
  EXPECT_THAT(policy_error_of("quotas: [{rows: 5}]"), HasSubstr("needs per"));
  EXPECT_THAT(policy_error_of("quotas: {per: 1h}"), HasSubstr("needs a limit"));
  EXPECT_THAT(policy_error_of("quotas: [{per: 1h, row: 5}]"), HasSubstr("did you mean rows?"));
  sources = {.flags = {{"quotas", "{per: 1h, rows: many}"}}};
  EXPECT_THAT(error_of(), testing::StartsWith("--quotas: \"many\" is not a number"));
}

}  // namespace
}  // namespace pgtether::config
