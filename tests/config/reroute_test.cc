#include "config/reroute.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace pgtether::config {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

class RerouteTest : public testing::Test {
 protected:
  absl::StatusOr<Rerouted> try_reroute(const Command& command) const {
    return reroute(command, config, config.profiles.front(), {.port = 7000, .secret = "once"});
  }

  Environment environment_from(const Environment& inherited) const {
    return try_reroute({.environment = inherited}).value().command.environment;
  }

  std::string rewritten(const std::string& value) const {
    const Environment environment = environment_from({{"X", value}});
    return environment.contains("X") ? environment.at("X") : "(withheld)";
  }

  Config config = {.profiles = {{.name = "default",
                                 .endpoint = {.host = "db.internal", .port = 5432},
                                 .user = "app",
                                 .password = "hunter2/x",
                                 .database = "shop"}}};
};

TEST_F(RerouteTest, CommandGetsAUrlAndLibpqVariables) {
  EXPECT_EQ(environment_from({{"HOME", "/home/me"}}),
            (Environment{{"DATABASE_URL", "postgresql://agent:once@127.0.0.1:7000/shop"},
                         {"HOME", "/home/me"},
                         {"PGDATABASE", "shop"},
                         {"PGHOST", "127.0.0.1"},
                         {"PGPASSWORD", "once"},
                         {"PGPORT", "7000"},
                         {"PGSSLMODE", "disable"},
                         {"PGUSER", "agent"}}));
}

TEST_F(RerouteTest, VariablesThatLeadPastTheProxyAreDropped) {
  Environment inherited = {{"PGPASSWORD", "hunter2/x"}, {"PGSSLMODE", "verify-full"}};
  for (const char* name : {"PGHOSTADDR", "PGSERVICE", "PGPASSFILE", "PGSSLKEY", "PGCHANNELBINDING",
                           "PGTETHER_UPSTREAM", "PGTETHER_SECRET"}) {
    inherited[name] = "x";
  }
  EXPECT_EQ(environment_from(inherited), environment_from({}));
}

TEST_F(RerouteTest, DatabaseUrlKeepsOnlyItsHarmlessParameters) {
  const auto url = [&](const char* inherited) {
    return environment_from({{"DATABASE_URL", inherited}}).at("DATABASE_URL");
  };
  const std::string plain = "postgresql://agent:once@127.0.0.1:7000/shop";
  EXPECT_EQ(url("postgres://app@db.internal/shop?schema=sales&sslrootcert=/ca"),
            plain + "?schema=sales");
  EXPECT_EQ(url("postgresql+psycopg://app@db.internal/shop?schema=public"), plain);
  EXPECT_EQ(url("mysql://elsewhere/x?charset=utf8"), plain);
}

TEST_F(RerouteTest, OtherUrlsKeepTheirSchemeDatabaseAndHarmlessParameters) {
  EXPECT_EQ(rewritten("postgresql+asyncpg://app:hunter2%2Fx@DB.internal:5432/shop?ssl=require"),
            "postgresql+asyncpg://agent:once@127.0.0.1:7000/shop");
  EXPECT_EQ(rewritten("postgres://admin:other@db.internal/test?sslmode=require&pool=5"),
            "postgres://agent:once@127.0.0.1:7000/test?pool=5&sslmode=disable");
  EXPECT_EQ(rewritten("jdbc:postgresql://db.internal/shop?user=app&password=x&currentSchema=a"),
            "jdbc:postgresql://127.0.0.1:7000/shop?currentSchema=a&user=agent&password=once");
  EXPECT_EQ(rewritten("host=db.internal password=x application_name='my app'"),
            "host=127.0.0.1 port=7000 user=agent password=once dbname=shop sslmode=disable "
            "application_name=my\\ app");
}

TEST_F(RerouteTest, UrlsInsideOtherTextAreRewrittenInPlace) {
  EXPECT_EQ(rewritten(R"({"a":"https://x","b":"postgres://app:hunter2%2Fx@db.internal/shop"})"),
            R"({"a":"https://x","b":"postgres://agent:once@127.0.0.1:7000/shop"})");
  EXPECT_EQ(rewritten("-Ddb=jdbc:postgresql://db.internal/shop -Xmx1g"),
            "-Ddb=jdbc:postgresql://127.0.0.1:7000/shop?user=agent&password=once -Xmx1g");
}

TEST_F(RerouteTest, OtherServersAreLetBe) {
  for (const char* value :
       {"postgres://app:pw@db.internal:5433/shop", "postgres://app:pw@other/shop",
        "redis://db.internal:5432", "host=other", "user=me", "db.internal", ""}) {
    EXPECT_EQ(rewritten(value), value);
  }
}

TEST_F(RerouteTest, EveryLocalSpellingNamesALocalUpstream) {
  config.profiles.front().endpoint.host = "localhost";
  for (const char* value :
       {"postgres://127.0.0.1/shop", "postgres://[::1]:5432", "postgres:///shop"}) {
    EXPECT_EQ(rewritten(value), "postgres://agent:once@127.0.0.1:7000/shop");
  }
}

TEST_F(RerouteTest, HostPortUserAndPasswordVariablesMoveTogether) {
  const Environment inherited = {
      {"DB_HOST", "db.internal"},    {"DB_USERNAME", "app"}, {"DB_PASSWORD", "hunter2/x"},
      {"SHOP_HOST", "db.internal"},  {"SHOP_PORT", "5432"},  {"REDIS_HOST", "db.internal"},
      {"MY_DB_HOST", "db.internal"}, {"MY_DB_PORT", "3306"},
  };
  const Environment expected = {
      {"DB_HOST", "127.0.0.1"},      {"DB_PORT", "7000"},           {"DB_USERNAME", "agent"},
      {"DB_PASSWORD", "once"},       {"SHOP_HOST", "127.0.0.1"},    {"SHOP_PORT", "7000"},
      {"REDIS_HOST", "db.internal"}, {"MY_DB_HOST", "db.internal"}, {"MY_DB_PORT", "3306"},
  };
  EXPECT_THAT(environment_from(inherited), IsSupersetOf(expected));
}

TEST_F(RerouteTest, WhateverElseHoldsAPasswordIsWithheld) {
  config.principals = {{.name = "analyst", .secret = "analyst-secret"}};
  config.state = "redis://:cache%21pw@cache";
  const auto result = try_reroute({.environment = {
                                       {"ADMIN_URL", "postgres://admin:admin-pw@db.internal"},
                                       {"A", "hunter2/x"},
                                       {"B", "Host=db.internal;Password=hunter2/x"},
                                       {"C", "postgres://app:hunter2%2fx@replica/shop"},
                                       {"D", "analyst-secret"},
                                       {"E", "cache!pw"},
                                       {"F", "admin-pw"},
                                   }});
  EXPECT_THAT(result->withheld, ElementsAre("A", "B", "C", "D", "E", "F"));
  EXPECT_EQ(result->command.environment.size(), environment_from({}).size() + 1);
}

TEST_F(RerouteTest, OrdinaryWordCountsOnlyWhereItIsUsedAsAPassword) {
  config.profiles.front().password = "postgres";
  const auto result = try_reroute({.arguments = {"id", "postgres"},
                                   .environment = {
                                       {"PATH", "/usr/lib/postgresql/15/bin"},
                                       {"USER", "postgres"},
                                       {"POSTGRES_PASSWORD", "postgres"},
                                       {"REPLICA", "postgres://app:postgres@replica"},
                                   }});
  EXPECT_THAT(result.value().withheld, ElementsAre("POSTGRES_PASSWORD", "REPLICA"));
}

TEST_F(RerouteTest, UrlThatTheShellPutInAnArgumentIsRewritten) {
  const auto result =
      try_reroute({{"sh", "-c", "psql postgres://app:hunter2%2Fx@db.internal/shop; ls"}});
  EXPECT_THAT(result.value().command.arguments,
              ElementsAre("sh", "-c", "psql postgres://agent:once@127.0.0.1:7000/shop; ls"));
}

TEST_F(RerouteTest, PasswordInAnArgumentIsRefused) {
  const auto result = try_reroute({{"tool", "--key", "hunter2/x"}});
  EXPECT_THAT(std::string(result.status().message()),
              AllOf(HasSubstr("argument 2"), Not(HasSubstr("hunter2"))));
}

TEST_F(RerouteTest, EachUrlKeepsItsOwnProfile) {
  config.profiles.push_back(
      {.name = "replica", .endpoint = {.host = "replica", .port = 5432}, .database = "shop"});
  EXPECT_EQ(rewritten("postgres://db.internal/shop"), "postgres://agent:once@127.0.0.1:7000/shop");
  EXPECT_EQ(rewritten("postgres://replica/shop"), "postgres://agent:once@127.0.0.1:7000/replica");
}

TEST_F(RerouteTest, DotenvIsSearchedForTheSameThings) {
  EXPECT_THAT(
      bypasses_in_dotenv("# OLD=postgres://db.internal/shop\r\n"
                         "export DATABASE_URL=\"postgres://app@db.internal/shop\" # ours\r\n"
                         "DB_HOST = db.internal # ours\r\n"
                         "KEY='hunter2/x'\r\n"
                         "OTHER=postgres://other/shop\r\n",
                         config),
      ElementsAre("DATABASE_URL", "DB_HOST", "KEY"));
  EXPECT_THAT(bypasses_in_dotenv("DEBUG=1\n\nQUOTE=\"\n", config), IsEmpty());
}

}  // namespace
}  // namespace pgtether::config
