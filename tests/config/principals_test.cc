#include "config/principals.h"

#include "config/address.h"
#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class PrincipalsTest : public LoadTest {
 protected:
  Principal principal_of(const std::string& keys) {
    return config_of("principals:\n  a: {" + keys + "}").principals.at(0);
  }
  std::string principal_error_of(const std::string& keys) {
    return error_of("principals:\n  a: {" + keys + "}");
  }
};

template <typename Named>
std::string name_of(const Named* found) {
  return found != nullptr ? found->name : "(none)";
}

TEST_F(PrincipalsTest, SecretFlagMakesTheAgent) {
  sources.flags = {{"secret", "s3cret"}, {"max_rows", "5"}};
  const Principal agent = config_of().principals.at(0);
  EXPECT_EQ(agent.name, "agent");
  EXPECT_EQ(agent.secret, "s3cret");
  EXPECT_EQ(agent.policy->max_rows, Rows{5});
}

TEST_F(PrincipalsTest, SecretFlagCompletesTheFilesAgent) {
  sources.flags = {{"secret", "s3cret"}};
  const Config config = config_of("principals: {agent: {role: reader}}");
  ASSERT_EQ(config.principals.size(), 1);
  EXPECT_EQ(config.principals[0].secret, "s3cret");
  EXPECT_EQ(config.principals[0].role, "reader");
}

TEST_F(PrincipalsTest, SecretFileLosesOnlyItsLineEnding) {
  write("secret", "\xEF\xBB\xBF two words \r\n");
  EXPECT_EQ(principal_of("secret_file: secret").secret, " two words ");
  EXPECT_THAT(principal_error_of("secret: x, secret_file: secret"), HasSubstr("not both"));
  write("secret", "one\ntwo\n");
  EXPECT_THAT(principal_error_of("secret_file: secret"), HasSubstr("must be one line"));
}

TEST_F(PrincipalsTest, EmptySecretIsRefusedWhereverItComesFrom) {
  write("blank", "\n");
  sources.environment = {{"EMPTY", ""}};
  for (const char* keys :
       {"secret: ''", "secret: '${EMPTY}', match: {user: a}", "secret_file: blank"}) {
    EXPECT_THAT(principal_error_of(keys), HasSubstr("the secret is empty")) << keys;
  }
  EXPECT_THAT(principal_error_of("secret: , match: {user: a}"), HasSubstr("has no value"));
}

TEST_F(PrincipalsTest, VerifierSurvivesAndMustBeWhole) {
  const std::string key = std::string(43, 'A') + "=";
  const std::string verifier = "SCRAM-SHA-256$4096:c2FsdA==$" + key + ":" + key;
  EXPECT_EQ(principal_of("secret: '" + verifier + "'").secret, verifier);
  EXPECT_THAT(principal_error_of("secret: '" + verifier.substr(0, 90) + "'"), HasSubstr("damaged"));
}

TEST_F(PrincipalsTest, NeedsASecretOrAMatch) {
  EXPECT_EQ(principal_error_of("tenant: x"), "a.yaml:2: a: a principal needs a secret or a match");
  EXPECT_THAT(principal_error_of("match: {}"), HasSubstr("needs a secret or a match"));
  EXPECT_THAT(principal_error_of("match: {user: [], database: x}"), HasSubstr("user: is empty"));
  EXPECT_THAT(principal_error_of("match: {application_name: x}"), HasSubstr("unknown key"));
}

TEST_F(PrincipalsTest, PolicyAndProfilesMustExist) {
  EXPECT_EQ(principal_error_of("secret: x, policy: defualt"),
            "a.yaml:2: policy: \"defualt\" is not a policy; did you mean default?");
  EXPECT_EQ(
      error_of("profiles: {shop: postgres://db}\nprincipals: {a: {secret: x, profiles: shp}}"),
      "a.yaml:2: profiles: \"shp\" is not a profile; did you mean shop?");
}

TEST_F(PrincipalsTest, RoleAndSettingsArePinnedForThatPrincipalAlone) {
  const Config config =
      config_of("principals: {a: {secret: x, role: r, settings: {App.Tenant: T}}}");
  EXPECT_EQ(config.principals.at(0).settings, (Settings{{"app.tenant", "T"}}));
  EXPECT_THAT(config.principals.at(0).policy->pinned_settings,
              ElementsAre("app.tenant", "role", "session_authorization"));
  EXPECT_THAT(config.policies.at("default")->pinned_settings, IsEmpty());
  EXPECT_THAT(principal_error_of("secret: x, settings: {Statement_Timeout: 0}"),
              HasSubstr("cannot be pinned"));
}

TEST_F(PrincipalsTest, ExpiryIsUtcUnlessItSays) {
  using std::chrono::hours;
  const std::chrono::sys_days day = std::chrono::year(2030) / 1 / 31;
  const auto expiry = [&](const std::string& text) {
    return principal_of("secret: x, expires: '" + text + "'").expires;
  };
  EXPECT_EQ(expiry("2030-01-31"), day);
  EXPECT_EQ(expiry("2030-01-31T18:00:00Z"), day + hours(18));
  EXPECT_EQ(expiry("2030-01-31 18:00"), day + hours(18));
  EXPECT_EQ(expiry("2030-01-31 18:00:00 UTC"), day + hours(18));
  EXPECT_EQ(expiry("2030-01-31 18:00:00+02"), day + hours(16));
  for (const std::string text : {"01/02/2030", "01-02-30", "2030-02-30", "tomorrow"}) {
    EXPECT_THAT(principal_error_of("secret: x, expires: " + text), HasSubstr("is not a date"))
        << text;
  }
}

TEST_F(PrincipalsTest, NetworksMustBeExact) {
  for (const std::string text : {"10.0.0.1/8", "10.0.0.0/33", "::/129", "10.0.0", "db.internal"}) {
    EXPECT_THAT(principal_error_of("match: {address: '" + text + "'}"),
                HasSubstr("is not an IP address"))
        << text;
  }
}

TEST_F(PrincipalsTest, ClientIsFoundBySecretThenByTheFirstMatch) {
  const Config config = config_of(R"(
principals:
  office: {match: {address: [192.168.4.0/22, "fd00::/8"]}}
  ci: {match: {user: [ci, "runner_?"], database: "test_*"}}
  analyst: {secret: x}
  local: {secret: y, match: {address: 127.0.0.1}}
)");
  const auto found = [&](const char* user, const char* database, const char* address) {
    return name_of(find_principal(config, user, database, parse_ip_address(address)));
  };
  EXPECT_EQ(found("analyst", "shop", "192.168.4.1"), "analyst");
  EXPECT_EQ(found("Analyst", "shop", "10.0.0.1"), "(none)");
  EXPECT_EQ(found("local", "shop", "127.0.0.1"), "local");
  EXPECT_EQ(found("local", "shop", "::ffff:127.0.0.1"), "local");
  EXPECT_EQ(found("local", "shop", "192.168.4.1"), "office");
  EXPECT_EQ(found("ci", "test_1", "192.168.7.255"), "office");
  EXPECT_EQ(found("ci", "test_1", "192.168.8.0"), "ci");
  EXPECT_EQ(found("x", "shop", "fd12::1"), "office");
  EXPECT_EQ(found("ci", "shop", "10.0.0.1"), "(none)");
  EXPECT_EQ(found("runner_12", "test_1", "10.0.0.1"), "(none)");
  EXPECT_EQ(name_of(find_principal(config, "runner_1", "test_", std::nullopt)), "ci");
  EXPECT_EQ(name_of(find_principal(config, "local", "shop", std::nullopt)), "(none)");
}

TEST_F(PrincipalsTest, DatabaseNameSelectsAmongSeveralProfiles) {
  const Config config = config_of(R"(
profiles:
  wide: {url: postgres://a/main, databases: ["s*", "*_test"]}
  writer: postgres://a/shop
  reader: postgres://b/shop
  main: postgres://c/other
principals:
  limited: {secret: x, profiles: reader}
)");
  EXPECT_EQ(name_of(find_profile(config, nullptr, "main")), "main");
  EXPECT_EQ(name_of(find_profile(config, nullptr, "shop")), "writer");
  EXPECT_EQ(name_of(find_profile(config, nullptr, "a_test_test")), "wide");
  EXPECT_EQ(name_of(find_profile(config, nullptr, "unknown")), "(none)");
  const Principal* limited = &config.principals.at(0);
  EXPECT_EQ(name_of(find_profile(config, limited, "shop")), "reader");
  EXPECT_EQ(name_of(find_profile(config, limited, "writer")), "(none)");

  EXPECT_EQ(name_of(find_profile(config_of("upstream: postgres://a/b"), nullptr, "any")),
            "default");
}

TEST(ReachableDatabase, IsTheProfilesOwnOrFitsAPattern) {
  const Profile profile{.name = "prod", .database = "shop", .databases = {"*_test"}};
  EXPECT_EQ(reachable_database(profile, {}, "shop"), "shop");
  EXPECT_EQ(reachable_database(profile, {}, "prod"), "shop");
  EXPECT_EQ(reachable_database(profile, {}, "shop_test"), "shop_test");
  EXPECT_EQ(reachable_database(profile, {}, "shop_test2"), std::nullopt);
  EXPECT_EQ(reachable_database(profile, {}, "postgres"), std::nullopt);
  EXPECT_EQ(reachable_database(profile, {}, ""), std::nullopt);
  // The server would drop the ending that fits.
  EXPECT_EQ(reachable_database(profile, {}, std::string(63, 'x') + "_test"), std::nullopt);
}

}  // namespace
}  // namespace pgtether::config
