#include <gtest/gtest.h>

#include <string>

#include "protocol/backend.h"
#include "protocol/frontend.h"
#include "protocol/scram.h"
#include "proxy/session/login/client_login.h"
#include "proxy/session/login/relayed_login.h"
#include "proxy/session/login/server_login.h"

namespace pgtether::session {
namespace {

using namespace protocol;
using backend::Authentication;
using backend::AuthRequest;

TEST(ClientLogin, PromptsForAFirstMessageThatWasLeftOut) {
  const ScramSalt salt{"salt", 1};
  ScramClient client("client", "", false);
  LoginOutput output;
  ClientLogin login("agent", ScramVerifier::derive("secret", salt), "server", "", output);
  const auto answer_to = [&](const std::string& message) {
    output.to_client.clear();
    login.on_client_message(Message(message));
    return std::string(
        backend::decode_authentication(output.to_client.substr(kHeaderSize)).value().data);
  };

  EXPECT_EQ(answer_to(Writer(frontend::kPassword).cstring(kScram).uint32(0xFFFF'FFFF).finish()),
            "");
  ASSERT_TRUE(client.read_challenge(answer_to(frontend::sasl_response(client.first()))));
  const std::string proof = client.prove(ScramKeys::derive("secret", salt));
  EXPECT_TRUE(client.verify(answer_to(frontend::sasl_response(proof))));
}

TEST(ServerLogin, TakesANegotiationThatFollowsAuthentication) {
  const Startup startup{.version = kVersion32, .user = "agent"};
  RelayedLogin relay({});
  Negotiation negotiation(startup);
  LoginOutput output;
  ServerLogin login(startup, relay, negotiation, output);

  login.on_server_message(Message(encode(Authentication{AuthRequest::kOk})));
  EXPECT_EQ(login.on_server_message(Message(backend::negotiate_protocol_version(kVersion30, {}))),
            Need::kServerMessage);
  EXPECT_EQ(negotiation.version(), kVersion30);
}

}  // namespace
}  // namespace pgtether::session
