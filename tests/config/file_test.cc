#include <fmt/core.h>

#include "config/describe.h"
#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using FileTest = LoadTest;

TEST_F(FileTest, UnknownKeyGivesFileLineAndNearestName) {
  EXPECT_EQ(error_of("workers: 2\nlisen: 5"), "a.yaml:2: lisen: unknown key; did you mean listen?");
  EXPECT_EQ(policy_error_of("Max-Rows: 5"),
            "a.yaml:3: Max-Rows: unknown key; did you mean max_rows?");
  EXPECT_THAT(policy_error_of("idle_in_transaction_session_timeout: 5s"),
              HasSubstr("did you mean idle_in_transaction_timeout?"));
  EXPECT_EQ(error_of("tls:\n  chain_file: x"),
            "a.yaml:2: chain_file: unknown key; choose from cert, key, client_ca, require");
}

TEST_F(FileTest, KeyAtTheWrongLevelIsToldWhereToGo) {
  EXPECT_THAT(error_of("max_rows: 5"), HasSubstr("belongs under a policy"));
  EXPECT_THAT(error_of("statement_timeout: 5s"), HasSubstr("belongs under a policy"));
  EXPECT_THAT(error_of("lock_timeout: 5s"), HasSubstr("belongs under a policy"));
  EXPECT_THAT(policy_error_of("listen: 5"), HasSubstr("belongs at the top level"));
  EXPECT_THAT(error_of("policies: {max_rows: 5}"), HasSubstr("its keys go under its name"));
}

TEST_F(FileTest, DuplicateKeyIsRefused) {
  EXPECT_EQ(error_of("workers: 2\nlisten: 5\nworkers: 3"),
            "a.yaml:3: workers: duplicate key; it is already on line 1");
  EXPECT_THAT(error_of("tls: {require: no}\ntls.require: no"), HasSubstr("duplicate key"));
}

TEST_F(FileTest, ValueOfTheWrongShapeIsRefused) {
  EXPECT_EQ(error_of("workers:"), "a.yaml:1: workers: has no value");
  EXPECT_THAT(error_of("workers: [1]"), HasSubstr("takes a single value"));
  EXPECT_THAT(error_of("tls: true"), HasSubstr("tls: expected keys with values"));
  EXPECT_THAT(error_of("- workers: 1"), StartsWith("a.yaml:1: expected keys with values"));
}

TEST_F(FileTest, LoneCarriageReturnEndsAComment) {
  EXPECT_EQ(config_of("# A comment\rworkers: 2\r").workers, 2U);
}

TEST_F(FileTest, NoBreakSpaceIsNamed) {
  EXPECT_THAT(error_of("workers:\u00A02\nlisten: 1"), HasSubstr("no-break space"));
}

TEST_F(FileTest, FileSavedOnWindowsReadsTheSame) {
  const std::string plain = "workers: 2\r\npolicies:\r\n  default:\r\n    max_bytes: 1mb\r\n";
  std::string little_endian = "\xFF\xFE";
  std::string big_endian = "\xFE\xFF";
  for (const char c : plain) {
    little_endian += {c, '\0'};
    big_endian += {'\0', c};
  }
  const std::string expected =
      describe(config_of("{workers: 2, policies: {default: {max_bytes: 1MB}}}"));
  for (const std::string& text : {plain, "\xEF\xBB\xBF" + plain, little_endian, big_endian}) {
    EXPECT_EQ(describe(config_of(text)), expected);
  }
}

TEST_F(FileTest, CommentsAloneAndEmptySectionsAreNoFault) {
  EXPECT_EQ(config_of("# nothing yet\n").workers, 1);
  EXPECT_EQ(config_of("---\nprofiles:\npolicies:\nprincipals:\nworkers: 2\n---\n").workers, 2);
}

TEST_F(FileTest, NoPartOfTheFileIsSilentlyLost) {
  EXPECT_THAT(error_of("workers: 2\n---\nworkers: 3"), StartsWith("a.yaml:3: the YAML document"));
  EXPECT_THAT(error_of("  workers: 2\nlisten: 5"), StartsWith("a.yaml:2: the YAML document"));
  EXPECT_THAT(error_of("{workers: 2}, {listen: 5}"), HasSubstr("has already ended"));
  EXPECT_THAT(error_of("secret: \"unclosed\nworkers: 2\n"), HasSubstr("not valid YAML"));
  EXPECT_THAT(error_of("secret: !first second"), HasSubstr("needs quotes"));
}

TEST_F(FileTest, CommonSyntaxErrorsComeWithTheirCure) {
  EXPECT_THAT(error_of("principals:\n  a: {secret: ${A}}"),
              AllOf(StartsWith("a.yaml:2: "), HasSubstr("needs quotes")));
  EXPECT_THAT(error_of("listen: *:6433"), HasSubstr("begins with * needs quotes"));
  EXPECT_THAT(error_of("policies: {default: {max_rows: 10,000}}"), HasSubstr("comma needs quotes"));
  EXPECT_THAT(error_of("policies:\n\tdefault:\n\t\tmax_rows: 5"), HasSubstr("spaces, not tabs"));
}

TEST_F(FileTest, MergeKeysFillInWhatIsNotWritten) {
  const Config config = config_of(R"(
policies:
  small: &small {max_rows: 1, max_connections: 9}
  smaller: {<<: *small, max_rows: 0}
)");
  EXPECT_EQ(config.policies.at("smaller")->max_rows, Rows{0});
  EXPECT_EQ(config.policies.at("smaller")->max_connections, 9);
}

TEST_F(FileTest, SizeDepthAndAliasesAreBounded) {
  EXPECT_THAT(error_of(std::string(1024 * 1024 + 1, '#')), HasSubstr("is larger than 1MB"));
  EXPECT_THAT(error_of("a: " + std::string(40, '[') + std::string(40, ']')),
              HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(error_of("a: &a [*a]"), HasSubstr("inside its own anchor"));

  std::string doubling = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 30; ++i) doubling += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT(error_of(doubling), HasSubstr("with its aliases written out"));
}

TEST_F(FileTest, NoErrorRepeatsAMisplacedSecret) {
  sources.environment = {{"PASSWORD", "hunter2"}};
  for (const char* yaml : {
           "workers: ${PASSWORD}",
           "listen: ${PASSWORD}",
           "workers: postgres://app:hunter2@db",
           "listen: app:hunter2@db",
           "listen: host=db password=hunter2",
           "postgres://app:hunter2@db/shop",
           "profiles: {postgres://app:hunter2@db/shop}",
           "principals: {a: {secret:hunter2}}",
           "principals: {a: {secret: abc,hunter2}}",
           "principals: {a: hunter2}",
           "secret: *hunter2",
           "secret: \"\\Uhunter2x\"",
           "secret: [hunter2]",
           "secret: SCRAM-SHA-256$hunter2",
           "state: rediss://:hunter2@cache",
       }) {
    EXPECT_THAT(error_of(yaml), AllOf(StartsWith("a.yaml:1: "), Not(HasSubstr("hunter2")))) << yaml;
  }
}

}  // namespace
}  // namespace pgtether::config
