// All that opens a connection: its connection string, the start-up packet, SCRAM and the logins.

#include <array>
#include <optional>
#include <string>
#include <variant>

#include "config/address.h"
#include "config/connection_string.h"
#include "config/url.h"
#include "protocol/frontend.h"
#include "protocol/scram.h"
#include "protocol/startup.h"
#include "protocol/wire.h"
#include "proxy/session/login/client_login.h"
#include "proxy/session/login/own_login.h"
#include "proxy/session/login/relayed_login.h"
#include "proxy/session/login/server_login.h"
#include "rules/managed_settings.h"
#include "rules/units.h"
#include "tests/fuzz/fuzzer.h"

namespace pgtether::fuzz {
namespace {

using namespace protocol;
using backend::Authentication;
using backend::AuthRequest;
using session::Need;

// Whatever is read can be written, and reads the same again. No password can become syntax.
void read_setting(unsigned /*variant*/, std::string_view text) {
  if (const auto size = parse_bytes(text)) require(parse_bytes(to_string(*size)) == size);
  if (const auto time = parse_duration(text)) require(parse_duration(to_string(*time)) == time);
  if (const auto network = parse_network(text)) {
    require(parse_network(to_string(*network)).value().address == network->address);
  }
  if (const auto parameters = config::parse_connection_string(text); parameters.ok()) {
    config::server_of(*parameters).IgnoreError();
  }

  if (text.empty() || text.find('\0') != std::string_view::npos) return;
  for (const auto& [before, after] :
       {std::pair("postgres://u:", "@h/d"), {"password=", " host=h"}}) {
    const auto parameters = config::parse_connection_string(
        before + config::escape_in_connection_string(before, text, after) + after);
    require(parameters.ok() && parameters->at("password") == text && parameters->at("host") == "h");
  }
}

// What goes upstream must say what the policy was chosen for.
void open_with(unsigned variant, std::string_view input) {
  std::string packet = variant == 0 ? Writer().bytes(input).finish() : std::string(input);
  const Opening opening = take_opening(packet);
  const auto* startup = std::get_if<Startup>(&opening);
  if (startup == nullptr) return;
  ManagedSettings(Policy(), requested_settings(startup->parameters)).inject();

  std::string sent = encode(*startup);
  const Opening reread = take_opening(sent);
  const auto* again = std::get_if<Startup>(&reread);
  require(again != nullptr && sent.empty() && again->user == startup->user &&
          again->database == startup->database && again->parameters == startup->parameters);
}

const ScramVerifier kVerifier = ScramVerifier::derive("password", {"salt", 1});
const ScramKeys kKeys = ScramKeys::derive("password", kVerifier.salt);
constexpr unsigned kScramSteps = 4;

// An exchange in which `forgery` takes the place of one message. Gives those that were accepted.
Seeds exchange(bool bound, unsigned forged_step = kScramSteps, std::string_view forgery = {}) {
  ScramServer server(kVerifier, "server", bound ? "binding" : "");
  ScramClient client("client", bound ? "binding" : "", bound);
  Seeds accepted;
  std::string message = client.first();
  for (unsigned step = 0; step < kScramSteps; ++step) {
    if (step == forged_step) message = forgery;
    std::optional<std::string> answer;
    if (step == 0) answer = server.challenge(client.mechanism(), message);
    if (step == 1 && client.read_challenge(message)) answer = client.prove(kKeys);
    if (step == 2) answer = server.confirm(message);
    if (step == 3 && client.verify(message)) answer = "";
    if (!answer) break;
    accepted.push_back(std::exchange(message, *answer));
  }
  return accepted;
}

const std::array kHonest = {exchange(false), exchange(true)};

// Only the padding of the proof, and what follows the server's signature, are not signed.
void forge_scram(unsigned variant, std::string_view forgery) {
  ScramVerifier::parse(forgery);
  const unsigned step = variant / 2 % kScramSteps;
  if (exchange(variant % 2 == 1, step, forgery).size() < kScramSteps) return;
  const std::string& honest = kHonest.at(variant % 2).at(step);
  const std::size_t signed_size = step == 2 ? honest.rfind(",p=") + 3 : honest.size();
  require(forgery.starts_with(honest.substr(0, signed_size)));
  require(step > 1 || forgery == honest);
  require(step != 2 ||
          from_base64(forgery.substr(signed_size)) == from_base64(honest.substr(signed_size)));
}

// Each message is its type, one byte for its size, and its body.
Message next_message(Reader& input) {
  const char type = input.byte();
  return Message(
      Writer(type).bytes(input.bytes(static_cast<unsigned char>(input.byte()))).finish());
}

std::string packed(const Seeds& messages) {
  std::string input;
  for (const std::string& message : messages) {
    input += {message[0], static_cast<char>(message.size() - kHeaderSize)};
    input += message.substr(kHeaderSize);
  }
  return input;
}

// A login that must be bound or challenged never ends well without.
void log_in_upstream(unsigned variant, std::string_view input) {
  const bool own = variant % 2 == 0;
  const bool strict = (variant & 2U) != 0;
  session::Credentials credentials("user", "password");
  session::OwnLogin by_proxy(credentials, "client", strict ? "binding" : "", strict);
  session::RelayedLogin by_client({strict ? "it must" : "", (variant & 4U) != 0, strict});
  const Startup startup{.version = kVersion32, .user = "user"};
  session::Negotiation negotiation(startup);
  session::LoginOutput output;
  session::ServerLogin login(startup,
                             own ? static_cast<session::Authenticator&>(by_proxy) : by_client,
                             negotiation, output);

  Reader messages(input);
  Need need = Need::kServerMessage;
  while (need != Need::kNothing && !messages.unread().empty()) {
    const Message message = next_message(messages);
    need = need == Need::kServerMessage ? login.on_server_message(message)
                                        : login.on_client_message(message);
  }
  if (!own || !strict) return;
  require(output.to_server.find("password") == std::string::npos);
  require(need != Need::kNothing || output.error ||
          output.to_server.find(",p=") != std::string::npos);
}

// No input knows this password.
void log_client_in(unsigned variant, std::string_view input) {
  const std::string key(32, 'k');
  session::LoginOutput output;
  session::ClientLogin login("user", {kVerifier.salt, key, key}, "server",
                             variant % 2 == 1 ? "binding" : "", output);
  Reader messages(input);
  while (login.on_client_message(next_message(messages)) != Need::kNothing) {
  }
  require(output.error.has_value());
}

enum Part : std::uint8_t { kSetting, kOpening, kForgery, kUpstreamLogin, kClientLogin };
constexpr std::array kParts = {read_setting, open_with, forge_scram, log_in_upstream,
                               log_client_in};

// The first byte chooses the part and its variant.
void log_in(std::string_view input) {
  if (input.empty()) return;
  const unsigned choice = static_cast<unsigned char>(input[0]);
  kParts.at(choice % kParts.size())(choice / kParts.size() % 8, input.substr(1));
}

Seeds seeds() {
  Seeds all;
  const auto add = [&](Part part, unsigned variant, const std::string& input) {
    all.push_back(static_cast<char>(part + variant * kParts.size()) + input);
  };
  for (const char* setting :
       {"1.5 GB", "90s", "10.0.0.0/8", "fe80::/10", "host=/tmp port=5 password='a \\'b'",
        "jdbc:postgresql://u:p%40@[::1]:5432/d?ssl=true&currentSchema=a+b"}) {
    add(kSetting, 0, setting);
  }
  const Startup startup{.user = "user",
                        .parameters = {{"options", "-c lock_timeout=1s --statement-timeout=2\\ ms"},
                                       {"default_transaction_read_only", "on"},
                                       {"replication", "off"},
                                       {"_pq_.extension", ""}}};
  for (const auto& packet : {encode(startup), encode(CancelRequest{{1, "1234"}}), ssl_request()}) {
    add(kOpening, 0, packet.substr(kLengthSize));
    add(kOpening, 1, packet);
  }
  add(kForgery, 0,
      "SCRAM-SHA-256$1:c2FsdA==$" + to_base64(kKeys.client_key) + ":" +
          to_base64(kKeys.server_key));

  const std::string greeting =
      packed({encode(Authentication{AuthRequest::kOk}),
              encode(backend::ParameterStatus{"TimeZone", "UTC"}),
              encode(backend::CancelKey{1, "1234"}), Diagnostic::notice("hello").as_notice(),
              backend::ready_for_query(backend::TransactionStatus::kIdle)});
  for (const unsigned bound : {0U, 1U}) {
    const Seeds& said = kHonest.at(bound);
    for (unsigned step = 0; step < kScramSteps; ++step)
      add(kForgery, step * 2 + bound, said.at(step));
    const std::string offer = backend::offer_scram(bound == 1);
    const std::string first =
        encode(frontend::SaslInitialResponse{bound == 1 ? kScramPlus : kScram, said[0]});
    const std::string challenge = encode(Authentication{AuthRequest::kSaslContinue, said[1]});
    const std::string proof = frontend::sasl_response(said[2]);
    const std::string signature = encode(Authentication{AuthRequest::kSaslFinal, said[3]});
    add(kUpstreamLogin, bound * 2, packed({offer, challenge, signature}) + greeting);
    add(kUpstreamLogin, 1 + bound * 4,
        packed({offer, first, challenge, proof, signature}) + greeting);
    add(kClientLogin, bound, packed({first, proof}));
  }
  add(kUpstreamLogin, 0,
      packed({backend::negotiate_protocol_version(kVersion30, {}),
              encode(Authentication{AuthRequest::kMd5Password, "salt"}),
              Diagnostic::fatal("08P01", "unsupported: lock_timeout").as_error()}));
  return all;
}

}  // namespace
}  // namespace pgtether::fuzz

PGTETHER_FUZZ(pgtether::fuzz::log_in, pgtether::fuzz::seeds)
