#include <fmt/core.h>
#include <libpq-fe.h>

#include <memory>

#include "config/connection_string.h"
#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class UpstreamTest : public LoadTest {
 protected:
  Profile profile_of(const std::string& text) {
    sources.flags["upstream"] = text;
    return config_of().profiles.at(0);
  }

  std::string upstream_error_of(const std::string& text) {
    sources.flags["upstream"] = text;
    return error_of();
  }

  static std::string route(const Profile& profile) {
    return fmt::format("{} {} {} {}", profile.user, profile.password, to_string(profile.endpoint),
                       profile.database);
  }
};

TEST_F(UpstreamTest, EveryDialectNamesTheSameDatabase) {
  for (const char* text : {
           "postgresql://app:p%40ss@db:5433/shop",
           "  POSTGRES://app:p@ss@db:5433/shop\n",
           "postgresql+psycopg://app:p%40ss@db:5433/shop",
           "postgresql://db:5433/shop?user=app&password=p@ss",
           "postgresql:///shop?host=db&port=5433&user=app&password=p%40ss",
           "jdbc:postgresql://db:5433/shop?user=app&password=p%40ss&prepareThreshold=0",
           "postgresql://app:p%40ss@db:5433/shop?connection_limit=5&pgbouncer=true",
           "host=db port=5433 user=app password='p@ss' dbname=shop application_name=x",
       }) {
    EXPECT_EQ(route(profile_of(text)), "app p@ss db:5433 shop") << text;
  }
}

TEST_F(UpstreamTest, HostsMayBeAddressesOrSockets) {
  const auto server = [&](const char* text) { return to_string(profile_of(text).endpoint); };
  EXPECT_EQ(server("postgres://[::1]/shop"), "[::1]:5432");
  EXPECT_EQ(server("postgres://%2Frun%2Fpg:5433/shop"), "/run/pg/.s.PGSQL.5433");
  EXPECT_EQ(server("postgresql://app@localhost/shop?host=/cloudsql/a:b"),
            "/cloudsql/a:b/.s.PGSQL.5432");
  EXPECT_EQ(server("dbname=shop"), "/var/run/postgresql/.s.PGSQL.5432");
  EXPECT_EQ(server("host=db hostaddr=10.0.0.1"), "10.0.0.1:5432");
}

TEST(ConnectionStringTest, AUrlMeansWhatItMeansToLibpq) {
  for (const char* login : {"", "app@", "app:@", ":pw@", "a%20b:c:d%2F@", "app:a?b#[c]=+&@"}) {
    for (const char* server : {"", "db", "db:", ":5433", "[::1]", "[fe80::1%25lo]:1", "%2Frun:2"}) {
      for (const char* database : {"", "/", "/shop", "/a/b%3F+"}) {
        const std::string url = fmt::format("postgresql://{}{}{}", login, server, database);
        const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
            PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
        ASSERT_NE(options, nullptr) << url;
        ConnectionParameters expected;
        for (const auto* option = options.get(); option->keyword != nullptr; ++option) {
          if (option->val != nullptr) expected[option->keyword] = option->val;
        }
        EXPECT_EQ(parse_connection_string(url).value(), expected) << url;
      }
    }
  }
}

TEST_F(UpstreamTest, SchemaBecomesTheSearchPath) {
  EXPECT_EQ(profile_of("postgres://db/x?schema=sales").options, "-c search_path=sales");
  EXPECT_EQ(profile_of("postgres://db/x?schema=My%20App&options=-c%20work_mem%3D5MB").options,
            R"(-c work_mem=5MB -c search_path="My\ App")");
  EXPECT_EQ(profile_of("jdbc:postgresql://db/x?currentSchema=a,+b").options,
            R"(-c search_path=a,\ b)");
}

TEST_F(UpstreamTest, TlsParametersMeanWhatTheirDriverMeans) {
  const auto mode = [&](const std::string& text) { return profile_of(text).tls.mode; };
  EXPECT_EQ(mode("postgres://db"), SslMode::kPrefer);
  EXPECT_EQ(mode("postgres://db?sslmode=Verify-Full"), SslMode::kVerifyFull);
  EXPECT_EQ(mode("postgres://db?sslmode=require&sslrootcert=/ca.pem"), SslMode::kVerifyCa);
  EXPECT_EQ(mode("postgres://db?sslrootcert=system"), SslMode::kVerifyFull);
  EXPECT_EQ(mode("postgres://db?ssl=true"), SslMode::kRequire);
  EXPECT_EQ(mode("postgres://db?sslmode=no-verify"), SslMode::kRequire);
  EXPECT_EQ(mode("postgres://db?sslaccept=strict"), SslMode::kVerifyFull);
  EXPECT_EQ(mode("jdbc:postgresql://db/x?ssl=true"), SslMode::kVerifyFull);
  EXPECT_EQ(mode("jdbc:postgresql://db/x?ssl=true&sslmode=require"), SslMode::kRequire);

  const Profile profile =
      profile_of("host=db sslcert=/c sslkey=/k sslsni=0 channel_binding=require connect_timeout=3");
  EXPECT_EQ(profile.tls.cert, "/c");
  EXPECT_EQ(profile.tls.key, "/k");
  EXPECT_FALSE(profile.tls.sni);
  EXPECT_TRUE(profile.tls.require_channel_binding);
  EXPECT_EQ(profile.connect_timeout, std::chrono::seconds(3));
}

TEST_F(UpstreamTest, LibpqVariablesFillGapsButNeverMoveAGivenHost) {
  sources.environment = {{"PGHOST", "other"},  {"PGPORT", "6433"},     {"PGUSER", "me"},
                         {"PGPASSWORD", "pw"}, {"PGDATABASE", "mine"}, {"PGSSLMODE", "require"}};
  EXPECT_EQ(route(profile_of("postgres://db")), "me pw db:5432 mine");
  EXPECT_EQ(profile_of("postgres://db").tls.mode, SslMode::kRequire);
  EXPECT_EQ(route(profile_of("postgres://app:own@db/shop")), "app own db:5432 shop");
  EXPECT_EQ(route(profile_of("postgresql:///shop")), "me pw other:6433 shop");
}

TEST_F(UpstreamTest, DatabaseDefaultsToTheUsersName) {
  EXPECT_EQ(profile_of("postgres://app@db").database, "app");
}

TEST_F(UpstreamTest, PasswordFileServesIfItIsPrivate) {
  namespace fs = std::filesystem;
  const std::string path =
      write(".pgpass", "#db:*:*:*:no\ndb:5433:*:app:no\ndb:*:shop:app:a\\:b\r\n");
  sources.environment = {{"HOME", folder}};
  fs::permissions(path, fs::perms::owner_read | fs::perms::others_read);
  EXPECT_EQ(profile_of("postgres://app@db/shop").password, "");
  fs::permissions(path, fs::perms::owner_read);
  EXPECT_EQ(profile_of("postgres://app@db/shop").password, "a:b");
  EXPECT_EQ(profile_of("postgres://app@db/other").password, "");
  sources.environment = {{"PGPASSFILE", path}};
  EXPECT_EQ(profile_of("postgres://app@db/shop").password, "a:b");
}

TEST_F(UpstreamTest, ExpandedPasswordStaysAPassword) {
  const std::string password = R"(p@ss/w:rd?#%41 &x='\+)";
  sources.environment = {
      {"PW", password}, {"SERVER", "db:5433"}, {"BASE", "postgres://app@db:5433"}};
  for (const std::string text : {
           "postgres://app:${PW}@${SERVER}/shop",
           "${BASE}/shop?password=${PW}",
           "jdbc:postgresql://${SERVER}/shop?password=${PW}&user=app",
           "host=db port=5433 password=${PW} user=app dbname=shop",
           "host=db port=5433 password='${PW}' user=app dbname=shop",
       }) {
    EXPECT_EQ(route(config_of("upstream: " + text).profiles.at(0)),
              "app " + password + " db:5433 shop")
        << text;
  }
  sources.environment = {{"PW", ""}};
  EXPECT_EQ(route(config_of("upstream: password=${PW} user=app host=db").profiles.at(0)),
            "app  db:5432 app");
}

TEST_F(UpstreamTest, ProfileMayBeAMap) {
  const Config config = config_of(R"(
profiles:
  zeta: {url: postgres://z/shop, databases: [test_*]}
  alpha: postgres://a/shop
)");
  EXPECT_EQ(config.profiles.at(0).name, "zeta");
  EXPECT_THAT(config.profiles.at(0).databases, testing::ElementsAre("test_*"));
  EXPECT_EQ(config.profiles.at(1).endpoint.host, "a");
  EXPECT_EQ(error_of("profiles: {a: {databases: x}}"), "a.yaml:1: a: a profile needs a url");
}

TEST_F(UpstreamTest, FaultsAreNamedAndPasswordsAreNot) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"postgres://app:hunter2@a,b/shop", "several hosts"},
      {"postgres://app:hunter2@a:1,b:2/shop", "several hosts"},
      {"postgres://app:hunter2@[::1],[::2]/shop", "several hosts"},
      {"postgres://app:hunter2@[::1/shop", "the host is not a name"},
      {"postgres://app:hunter2@[]/shop", "the host is not a name"},
      {"host=a,b password=hunter2", "several hosts"},
      {"postgres://app:hunter2%zz@db/shop", "not a valid URL"},
      {"postgres://app:12/hunter2@db/shop", "write / as %2F"},
      {"postgres://app:12/x?hunter2@db/shop", "write / as %2F"},
      {"postgres://app:hunter2/shop", "the port is not a number"},
      {"postgres://app:hunter2@db:0/shop", "the port is not a number"},
      {"mysql://app:hunter2@db/shop?a=b", "expected postgresql://"},
      {"app:hunter2@db", "expected postgresql://"},
      {"host=db password=my hunter2", "not a valid list"},
      {"host=db user= password=hunter2", "has no value"},
      {"host=db;pwd=hunter2", "the host is not a name"},
      {"postgres://app:hunter2@db/x?sslmod=require", "did you mean sslmode?"},
      {"postgres://app:hunter2@db/x?sslmode=required", "sslmode: \"required\" is not valid"},
      {"postgres://app:hunter2@db/x?sslcert=/c", "sslcert and sslkey go together"},
      {"postgres://app:hunter2@db/x?sslrootcert=system&sslmode=require",
       "needs sslmode=verify-full"},
      {"postgres://app:hunter2@db/x?gssencmode=require", "gssencmode is not supported"},
      {"service=shop password=hunter2", "service is not supported"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(upstream_error_of(text),
                AllOf(StartsWith("--upstream: "), HasSubstr(cause), Not(HasSubstr("hunter2"))))
        << text;
  }
}

}  // namespace
}  // namespace pgtether::config
