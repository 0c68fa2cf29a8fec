#include "protocol/scram.h"

#include <gtest/gtest.h>

#include <string>

namespace pgtether::protocol {
namespace {

// The exchange in RFC 7677, section 3, whose password is "pencil".
constexpr std::string_view kClientFirst = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
constexpr std::string_view kServerNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
constexpr std::string_view kSalt = "W22ZaJ0SNY7soEsUEjb6gQ==";
constexpr std::string_view kServerFirst =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
constexpr std::string_view kClientFinal =
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,"
    "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
constexpr std::string_view kServerFinal = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

ScramServer server_with(const std::string& binding) {
  return {ScramVerifier::derive("pencil", {from_base64(kSalt).value()}), std::string(kServerNonce),
          binding};
}

bool logs_in(ScramClient client, ScramServer server, std::string_view password) {
  const auto challenge = server.challenge(client.mechanism(), client.first());
  const auto salt = client.read_challenge(challenge.value_or(""));
  if (!salt) return false;
  return client.verify(
      server.confirm(client.prove(ScramKeys::derive(password, *salt))).value_or(""));
}

TEST(Scram, ServerFollowsTheRfcAndTakesNoPartOfAProof) {
  ScramServer server = server_with("");
  EXPECT_FALSE(server.confirm(kClientFinal));
  EXPECT_EQ(server.challenge(kScram, kClientFirst), kServerFirst);
  // The last character is padding.
  for (std::size_t size = 0; size < kClientFinal.size() - 1; ++size) {
    EXPECT_FALSE(server.confirm(kClientFinal.substr(0, size))) << size;
  }
  EXPECT_EQ(server.confirm(kClientFinal), kServerFinal);
}

TEST(Scram, ClientNeedsThePasswordAfterSaslPrep) {
  const ScramClient client("nonce", "", false);
  EXPECT_TRUE(logs_in(client, server_with(""), "pencil"));
  EXPECT_TRUE(logs_in(client, server_with(""), "pen\u00ADcil"));
  EXPECT_FALSE(logs_in(client, server_with(""), "pen"));
  EXPECT_FALSE(client.verify(""));
}

TEST(Scram, BindingExposesAnotherCertificateOrAStrippedOffer) {
  EXPECT_TRUE(logs_in({"nonce", "hash", true}, server_with("hash"), "pencil"));
  EXPECT_FALSE(logs_in({"nonce", "other", true}, server_with("hash"), "pencil"));
  EXPECT_FALSE(logs_in({"nonce", "hash", false}, server_with("hash"), "pencil"));
}

TEST(Scram, ClientRefusesAChallengeOfTheServersChoosing) {
  for (const char* challenge :
       {"r=nonce,s=c2FsdA==,i=4096", "r=other+,s=c2FsdA==,i=4096", "r=nonce+,s=,i=4096",
        "r=nonce+,s=c2FsdA==,i=0", "r=nonce+,s=c2FsdA==,i=1000001", "r=nonce+,s=c2FsdA=="}) {
    EXPECT_FALSE(ScramClient("nonce", "", false).read_challenge(challenge)) << challenge;
  }
  EXPECT_TRUE(ScramClient("nonce", "", false).read_challenge("r=nonce+,s=c2FsdA==,i=1000000"));
}

TEST(Scram, VerifierIsReadOnlyWhenWhole) {
  const std::string key = to_base64(std::string(32, 'k'));
  const std::string text = "SCRAM-SHA-256$4096:c2FsdA==$" + key + ":" + key;
  EXPECT_EQ(ScramVerifier::parse(text).value().salt, (ScramSalt{"salt", 4096}));
  for (std::size_t size = 0; size < text.size() - 1; ++size) {
    EXPECT_FALSE(ScramVerifier::parse(text.substr(0, size))) << size;
  }
}

}  // namespace
}  // namespace pgtether::protocol
