#include <gtest/gtest.h>

#include <string>

#include "protocol/backend.h"
#include "protocol/diagnostic.h"
#include "protocol/frontend.h"
#include "protocol/startup.h"
#include "protocol/wire.h"

namespace pgtether::protocol {
namespace {

using namespace std::string_literals;

// It decodes whole, and neither cut short at any length nor with a byte more.
template <typename Decode>
void expect_exact(Decode decode, const std::string& body) {
  EXPECT_TRUE(decode(body));
  EXPECT_FALSE(decode(body + "x"));
  for (std::size_t size = 0; size < body.size(); ++size) {
    EXPECT_FALSE(decode(body.substr(0, size))) << size;
  }
}

TEST(Frontend, EncodesExactBytes) {
  using namespace frontend;
  EXPECT_EQ(query("go"), "Q\0\0\0\7go\0"s);
  EXPECT_EQ(encode(Parse{"s", "go"}), "P\0\0\0\13s\0go\0\0\0"s);
  EXPECT_EQ(encode(Bind{"p", "s", text_argument("v"), kAllBinary}),
            "B\0\0\0\25p\0s\0\0\0\0\1\0\0\0\1v\0\1\0\1"s);
  EXPECT_EQ(encode(Execute{"p", 258}), "E\0\0\0\12p\0\0\0\1\2"s);
  EXPECT_EQ(encode(Close{Target::kStatement, "s"}), "C\0\0\0\7Ss\0"s);
  EXPECT_EQ(describe(Target::kPortal, ""), "D\0\0\0\6P\0"s);
  EXPECT_EQ(copy_data("x") + copy_fail("no"), "d\0\0\0\5xf\0\0\0\7no\0"s);
  EXPECT_EQ(flush() + frontend::sync() + terminate(), "H\0\0\0\4S\0\0\0\4X\0\0\0\4"s);
}

TEST(Frontend, DecodesOnlyWholeMessages) {
  using namespace frontend;
  expect_exact(decode_query, "go\0"s);
  expect_exact(decode_parse, "s\0go\0\0\1\0\0\0\27"s);
  expect_exact(decode_bind, "p\0s\0\0\1\0\0\0\2\0\0\0\1v\377\377\377\377\0\1\0\1"s);
  expect_exact(decode_execute, "p\0\0\0\0\5"s);
  expect_exact(decode_close, "Pp\0"s);
  expect_exact(decode_function_oid, "\0\0\3\270\0\0\0\1\0\0\0\1v\0\0"s);
  expect_exact(decode_sasl_initial_response, "M\0\0\0\0\2hi"s);
}

TEST(Frontend, BindKeepsItsListsInWireForm) {
  const std::string body = "p\0s\0\0\0\0\1\0\0\0\1v\0\1\0\1"s;
  const frontend::Bind bind = frontend::decode_bind(body).value();
  EXPECT_EQ(bind.portal, "p");
  EXPECT_EQ(bind.statement, "s");
  EXPECT_EQ(bind.arguments, frontend::text_argument("v"));
  EXPECT_EQ(bind.result_formats, frontend::kAllBinary);
}

TEST(Header, LengthCountsItselfAndIsSigned) {
  EXPECT_FALSE(Header::at("Q\0\0\0\3").valid());
  EXPECT_TRUE(Header::at("Q\0\0\0\4").valid());
  EXPECT_EQ(Header::at("Q\177\377\377\377").message_size(), 0x8000'0000);
  EXPECT_FALSE(Header::at("Q\200\0\0\0").valid());
}

TEST(Backend, EncodesExactBytes) {
  using namespace backend;
  EXPECT_EQ(encode(CancelKey{7, "abcd"}), "K\0\0\0\14\0\0\0\7abcd"s);
  EXPECT_EQ(encode(ParameterStatus{"n", "v"}), "S\0\0\0\10n\0v\0"s);
  EXPECT_EQ(ready_for_query(TransactionStatus::kFailed), "Z\0\0\0\5E"s);
  EXPECT_EQ(offer_scram(false), "R\0\0\0\27\0\0\0\12SCRAM-SHA-256\0\0"s);
  const std::vector<std::string> options{"_pq_.x"};
  EXPECT_EQ(negotiate_protocol_version(kVersion32, options), "v\0\0\0\23\0\3\0\2\0\0\0\1_pq_.x\0"s);
}

TEST(Backend, Decodes) {
  using namespace backend;
  expect_exact(decode_parameter_status, "n\0v\0"s);
  expect_exact(decode_ready_for_query, "T");
  for (const std::size_t size : {3U, 4U, 256U, 257U}) {
    EXPECT_EQ(decode_cancel_key(std::string(4 + size, 'k')).has_value(), size == 4 || size == 256);
  }
  EXPECT_EQ(rows_in_tag("INSERT 0 5000000000\0"s), 5'000'000'000);
  EXPECT_FALSE(rows_in_tag("CREATE TABLE\0"s));
  EXPECT_EQ(first_value("\0\2\0\0\0\2on\0\0\0\1x"s), "on");
  EXPECT_EQ(first_value("\0\2\377\377\377\377\0\0\0\1x"s), "");
}

TEST(Diagnostic, TextCannotPoseAsAnotherField) {
  EXPECT_EQ(Diagnostic::error("54000", "no\0C00000"s).as_error(),
            "E\0\0\0\36SERROR\0VERROR\0C54000\0Mno\0\0"s);
}

TEST(Diagnostic, IsReadFromAnyPiecesAndKeepsTheStartOfEachField) {
  const std::string body = "SFATAL\0C57P01\0Ma long message\0P12\0\0"s;
  for (std::size_t cut = 0; cut <= body.size(); ++cut) {
    DiagnosticReader reader(6);
    reader.feed(body.substr(0, cut));
    reader.feed(body.substr(cut));
    Diagnostic error = reader.take();
    error.shift_position(-7);
    EXPECT_TRUE(error.is_fatal());
    EXPECT_EQ(error.as_error().substr(kHeaderSize), "SFATAL\0C57P01\0Ma long\0P5\0\0"s);
  }
}

Opening open(std::uint32_t code, const std::string& rest) {
  std::string input = Writer().uint32(code).bytes(rest).finish();
  return take_opening(input);
}

std::string refusal(const Opening& opening) {
  const auto* error = std::get_if<Diagnostic>(&opening);
  return error == nullptr ? "none" : std::string(error->sqlstate());
}

TEST(Opening, IsTakenOnlyOnceItIsWhole) {
  const std::string packet = "\0\0\0\37\0\3\0\0user\0u\0database\0d\0k\0v\0\0"s;
  for (std::size_t size = 0; size < packet.size(); ++size) {
    std::string input = packet.substr(0, size);
    EXPECT_TRUE(std::holds_alternative<Incomplete>(take_opening(input))) << size;
    EXPECT_EQ(input.size(), size);
  }
  std::string input = packet + "next";
  EXPECT_EQ(encode(std::get<Startup>(take_opening(input))), packet);
  EXPECT_EQ(input, "next");
}

TEST(Opening, NamesAreThoseThatTheServerWillUse) {
  const Opening opening = open(kVersion30, "user\0"s + std::string(70, 'u') + "\0_pq_.x\0y\0\0"s);
  const auto& startup = std::get<Startup>(opening);
  EXPECT_EQ(startup.user, std::string(63, 'u'));
  EXPECT_EQ(startup.database, startup.user);
  EXPECT_EQ(startup.extensions, std::vector<std::string>{"_pq_.x"});
}

TEST(Opening, Refusals) {
  const std::string body = "user\0u\0\0"s;
  for (std::size_t size = 0; size < body.size(); ++size) {
    EXPECT_EQ(refusal(open(kVersion30, body.substr(0, size))), "08P01") << size;
  }
  EXPECT_EQ(refusal(open(kVersion30, "user\0v\0"s + body)), "08P01");
  EXPECT_EQ(refusal(open(kVersion30, "k\0"s + std::string(10'000, 'v') + '\0' + body)), "08P01");
  EXPECT_EQ(refusal(open(kVersion30, "\0"s)), "28000");
  EXPECT_EQ(refusal(open(kVersion30, "replication\0database\0"s + body)), "0A000");
  EXPECT_EQ(refusal(open(kVersion30, "replication\0OFF\0"s + body)), "none");
  EXPECT_EQ(refusal(open(kVersion30, "replication\0f\0"s + body)), "none");
  EXPECT_EQ(refusal(open(kVersion30, "replication\0o\0"s + body)), "0A000");
  EXPECT_EQ(refusal(open(2U << 16U, body)), "0A000");
}

TEST(Opening, MalformedCancelMatchesNothingAndIsNoError) {
  EXPECT_EQ(std::get<CancelRequest>(open(80877102, "\0\0\0\7abcd"s)).key.secret, "abcd");
  EXPECT_EQ(std::get<CancelRequest>(open(80877102, "\0\0\0\7ab"s)).key.secret, "");
}

TEST(RequestedSettings, DoNotHideBehindOtherSwitches) {
  const Parameters expected{{"a", "1"}, {"b", "2"}, {"c", "3"}};
  EXPECT_EQ(requested_settings({{"options", "-eca=1 -e-b=2 -Fec c=3 -rx=4"}}), expected);
}

TEST(RequestedSettings, ComeInTheOrderInWhichTheServerAppliesThem) {
  const Parameters expected{{"a", "x y"}, {"work_mem", "5MB"}, {"b", "2"}, {"timezone", "UTC"}};
  EXPECT_EQ(requested_settings({{"TimeZone", "UTC"},
                                {"options", "-c replaced=1"},
                                {"options", R"(-c a=x\ y  --Work-Mem=5MB -cb=2)"}}),
            expected);
}

}  // namespace
}  // namespace pgtether::protocol
