#include "config/exports.h"

#include "config/describe.h"
#include "tests/config/fixture.h"

namespace pgtether::config {
namespace {

using testing::HasSubstr;
using testing::Not;

class ExportLinkTest : public LoadTest {
 protected:
  ExportLinkTest() {
    sources.environment = {{"AWS_ACCESS_KEY_ID", "the-id"},
                           {"AWS_SECRET_ACCESS_KEY", "the-s3cret"},
                           {"AWS_SESSION_TOKEN", "the-t0ken"},
                           {"AWS_REGION", "eu-west-1"}};
  }

  ExportLink link_of(const std::string& entry) {
    return *config_of("exports:\n  a: " + entry).exports.front();
  }
  std::string link_error_of(const std::string& entry) {
    return error_of("exports:\n  a: " + entry);
  }
};

TEST_F(ExportLinkTest, AFolderIsAnAbsolutePath) {
  EXPECT_EQ(link_of("file:///var/my%20exports").base, "/var/my exports/");
  EXPECT_THAT(link_error_of("file://exports"), HasSubstr("absolute path"));
  EXPECT_THAT(link_error_of("/var/exports"), HasSubstr("needs a URL"));
  EXPECT_THAT(link_error_of("{url: 'file:///a', region: b}"), HasSubstr("no key but url"));
}

TEST_F(ExportLinkTest, ABucketIsAmazonsUnlessThereIsAnEndpoint) {
  EXPECT_EQ(link_of("s3://lake/a=b").base, "https://lake.s3.eu-west-1.amazonaws.com/a%3Db/");
  EXPECT_EQ(link_of("s3://la.ke").base, "https://s3.eu-west-1.amazonaws.com/la.ke/");
  sources.environment["AWS_ENDPOINT_URL"] = "http://minio:9000";
  EXPECT_EQ(link_of("s3://lake/a/").base, "http://minio:9000/lake/a/");
}

TEST_F(ExportLinkTest, CredentialsComeFromTheLinkOrTheVariablesButNeverBoth) {
  EXPECT_EQ(link_of("s3://lake").session_token, "the-t0ken");
  EXPECT_EQ(link_of("{url: 's3://lake', access_key_id: b, secret_access_key: c}").session_token,
            "");
  EXPECT_THAT(link_error_of("{url: 's3://lake', access_key_id: b}"), HasSubstr("a bucket needs"));
  sources.environment.clear();
  EXPECT_THAT(link_error_of("s3://lake"), HasSubstr("AWS_ACCESS_KEY_ID"));
}

TEST_F(ExportLinkTest, NoCredentialIsShown) {
  const std::string shown = describe(config_of("exports: {a: 's3://lake'}"));
  EXPECT_THAT(shown, HasSubstr("url: s3://lake/"));
  for (const char* secret : {"the-id", "s3cret", "t0ken"})
    EXPECT_THAT(shown, Not(HasSubstr(secret)));

  for (const char* entry :
       {"s3://id:s3cret@lake", "{url: 's3://lake', endpoint: 'https://id:s3cret@minio'}"}) {
    EXPECT_THAT(link_error_of(entry), AllOf(HasSubstr("no credentials"), Not(HasSubstr("s3cret"))));
  }
}

TEST_F(ExportLinkTest, APolicyNamesOnlyLinksThatExist) {
  EXPECT_THAT(error_of("exports: {reports: 'file:///a'}\npolicies: {p: {exports: [report]}}"),
              HasSubstr("is not an export link; did you mean reports?"));
  EXPECT_THAT(policy_error_of("exports: [reports]"), HasSubstr("define it under exports"));
}

}  // namespace
}  // namespace pgtether::config
