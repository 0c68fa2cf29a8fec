#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using SourcesTest = LoadTest;

TEST_F(SourcesTest, NothingGivenLeavesTheDefaults) {
  const Config config = config_of();
  EXPECT_THAT(config.listen, ElementsAre(Endpoint{.host = "127.0.0.1", .port = 6433}));
  EXPECT_THAT(config.profiles, IsEmpty());
  EXPECT_THAT(config.principals, IsEmpty());
  EXPECT_EQ(config.policies.at("default")->max_rows, Rows{10'000});
}

TEST_F(SourcesTest, FlagBeatsVariableBeatsFile) {
  const std::string yaml = "workers: 2\npolicies: {default: {max_rows: 2}}";
  EXPECT_EQ(config_of(yaml).workers, 2);
  sources.environment = {{"PGTETHER_WORKERS", "3"}, {"PGTETHER_MAX_ROWS", "3"}};
  EXPECT_EQ(config_of(yaml).workers, 3);
  EXPECT_EQ(config_of(yaml).policies.at("default")->max_rows, Rows{3});
  sources.flags = {{"workers", "4"}, {"max_rows", "4"}};
  EXPECT_EQ(config_of(yaml).workers, 4);
  EXPECT_EQ(config_of(yaml).policies.at("default")->max_rows, Rows{4});
}

TEST_F(SourcesTest, PoliciesInheritFromDefaultWithItsFlagsAndVariables) {
  sources.flags = {{"max_rows", "7"}, {"access", "read-write"}};
  sources.environment = {{"PGTETHER_LOCK_TIMEOUT", "2s"}};
  const Config config = config_of(R"(
policies:
  migrate: {access: schema, quotas: []}
  default: {max_bytes: 1MB, quotas: [{per: 1h, rows: 5}]}
  same:
)");
  const Policy& migrate = *config.policies.at("migrate");
  EXPECT_EQ(migrate.name, "migrate");
  EXPECT_EQ(migrate.access, Access::kSchema);
  EXPECT_EQ(migrate.max_rows, Rows{7});
  EXPECT_EQ(migrate.lock_timeout, 2s);
  EXPECT_EQ(migrate.max_bytes, megabytes(1));
  EXPECT_THAT(migrate.quotas, IsEmpty());
  EXPECT_EQ(config.policies.at("same")->quotas.size(), 1);
}

TEST_F(SourcesTest, DatabaseUrlServesOnlyWhenNoUpstreamIsSet) {
  sources.environment = {{"DATABASE_URL", "postgres://last/db"}};
  EXPECT_EQ(config_of().profiles.at(0).endpoint.host, "last");
  EXPECT_EQ(config_of().profiles.at(0).name, "default");
  sources.environment = {{"DATABASE_URL", "mysql://elsewhere/db"}};
  EXPECT_THAT(error_of(), testing::StartsWith("DATABASE_URL: expected postgresql://"));
  EXPECT_EQ(config_of("profiles: {shop: postgres://file/db}").profiles.at(0).endpoint.host, "file");
}

TEST_F(SourcesTest, UpstreamFlagTakesThePlaceOfTheProfiles) {
  sources.flags = {{"upstream", "postgres://flag/db"}, {"databases", "test_*, shadow"}};
  const Config config = config_of("profiles:\n  a: ${UNSET}\n  b: postgres://b/b");
  ASSERT_EQ(config.profiles.size(), 1);
  EXPECT_EQ(config.profiles[0].endpoint.host, "flag");
  EXPECT_THAT(config.profiles[0].databases, ElementsAre("test_*", "shadow"));
}

TEST_F(SourcesTest, FileCannotHaveBothUpstreamAndProfiles) {
  EXPECT_EQ(error_of("upstream: postgres://a\nprofiles: {b: postgres://b}"),
            "a.yaml:2: profiles: give either upstream or profiles, not both");
}

TEST_F(SourcesTest, VariableNamesTheFileUnlessTheFlagDoes) {
  sources.environment = {{"PGTETHER_CONFIG", write("other.yaml", "workers: 5")}};
  EXPECT_EQ(config_of().workers, 5);
  EXPECT_EQ(config_of("workers: 6").workers, 6);
}

TEST_F(SourcesTest, UnreadableFileIsNamed) {
  sources.file = "/no/such.yaml";
  EXPECT_EQ(error_of(), "--config: cannot read /no/such.yaml: No such file or directory");
  sources.file = folder;
  EXPECT_THAT(error_of(), HasSubstr("Is a directory"));
}

TEST_F(SourcesTest, MisspeltVariableIsRefused) {
  sources.environment = {{"PGTETHER_MAXROWS", "5"}};
  EXPECT_EQ(error_of(), "PGTETHER_MAXROWS: unknown variable; did you mean PGTETHER_MAX_ROWS?");
}

TEST_F(SourcesTest, VariablesThatAreNotSettingsAreLetBe) {
  for (const char* name :
       {"PGTETHER_TEST_BINARY", "PGTETHER_PORT", "PGTETHER_PORT_6433_TCP_ADDR",
        "PGTETHER_SERVICE_HOST", "PGTETHER_STAGING_SERVICE_PORT", "PGTETHER_THREADS"}) {
    sources.environment[name] = "3";
  }
  EXPECT_EQ(config_of("workers: ${PGTETHER_THREADS}").workers, 3);
}

TEST_F(SourcesTest, EmptyVariableCountsAsUnsetUnlessItIsTheSecret) {
  sources.environment = {{"PGTETHER_WORKERS", ""}};
  EXPECT_EQ(config_of("workers: 2").workers, 2);
  sources.environment = {{"PGTETHER_SECRET", ""}};
  EXPECT_EQ(error_of(), "PGTETHER_SECRET: the secret is empty");
}

TEST_F(SourcesTest, ErrorsNameTheFlagOrVariable) {
  sources.environment = {{"PGTETHER_TLS_REQUIRE", "maybe"}};
  EXPECT_EQ(error_of(), "PGTETHER_TLS_REQUIRE: \"maybe\" is neither true nor false");
  sources = {.flags = {{"access", "readonly"}}};
  EXPECT_EQ(error_of(), "--access: \"readonly\" is not valid; did you mean read-only?");
}

TEST_F(SourcesTest, StateDefaultsToTheUsersFolderWithoutCreatingIt) {
  sources.environment = {{"HOME", folder}};
  EXPECT_EQ(config_of().state, folder / ".local/state/pgtether/state.db");
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  sources.environment["XDG_STATE_HOME"] = "/xdg";
  EXPECT_EQ(config_of().state, "/xdg/pgtether/state.db");
}

TEST_F(SourcesTest, PathsAreRelativeToWhatNamesThem) {
  write("c.pem", "certificate");
  write("k.pem", "key");
  const Config config = config_of(R"(
state: quotas.db
tls: {cert: c.pem, key: k.pem}
listen: ./run
upstream: postgres://db/shop?sslrootcert=ca.pem
)");
  EXPECT_EQ(config.state, folder / "quotas.db");
  EXPECT_EQ(config.tls.cert, folder / "c.pem");
  EXPECT_EQ(config.listen.at(0).socket_path, folder / "./run/.s.PGSQL.6433");
  EXPECT_EQ(config.profiles.at(0).tls.root_cert, folder / "ca.pem");

  sources.flags = {{"state", "here.db"}};
  EXPECT_EQ(config_of("state: quotas.db").state, "here.db");
}

TEST_F(SourcesTest, TlsKeysCombineAcrossSourcesAndMustBeWhole) {
  write("c.pem", "certificate");
  EXPECT_EQ(error_of("tls:\n  cert: c.pem"), "a.yaml:2: cert: needs tls.key as well");
  EXPECT_EQ(error_of("tls: {require: true}"), "a.yaml:1: require: needs tls.cert and tls.key");
  EXPECT_THAT(error_of("tls: {cert: gone.pem}"), HasSubstr("gone.pem: No such file"));
  sources.flags = {{"tls.key", write("k.pem", "key")}, {"tls.require", "true"}};
  EXPECT_TRUE(config_of("tls: {cert: c.pem}").tls.require);
}

TEST_F(SourcesTest, VariablesExpandInTheFileOnly) {
  sources.environment = {{"A", "one"}, {"EMPTY", ""}, {"NESTED", "${A}"}};
  const auto secret_from = [&](const std::string& text) {
    return config_of("secret: " + text).principals.at(0).secret;
  };
  EXPECT_EQ(secret_from("${A}-${A}${EMPTY}"), "one-one");
  EXPECT_EQ(secret_from("${UNSET:-two}${EMPTY:-3}${A:-no}"), "two3one");
  EXPECT_EQ(secret_from("${NESTED}"), "${A}");
  EXPECT_EQ(secret_from("$${A}"), "${A}");
  EXPECT_EQ(secret_from("pa$$word$A$"), "pa$$word$A$");
  EXPECT_EQ(secret_from("$${1, 2}$$"), "$${1, 2}$$");
  EXPECT_EQ(error_of("\nsecret: ${UNSET}"), "a.yaml:2: secret: the variable UNSET is not set");
  EXPECT_THAT(error_of("secret: ${A"), HasSubstr("${ must begin ${NAME}"));

  sources.flags = {{"secret", "${A}"}};
  EXPECT_EQ(secret_from("x"), "${A}");
}

}  // namespace
}  // namespace pgtether::config
