#include "proxy/mcp/json.h"

#include <gtest/gtest.h>

#include <string>

namespace pgtether::mcp {
namespace {

void expect_as_the_library_quotes(const std::string& text) {
  std::string quoted;
  append_quoted(quoted, text);
  EXPECT_EQ(quoted, Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

TEST(Quoting, HandlesEveryByteAtEveryPlaceInAWord) {
  for (int byte = 0; byte < 256; ++byte) {
    for (std::size_t place = 0; place < 18; ++place) {
      expect_as_the_library_quotes(std::string(17, '!').insert(place, 1, static_cast<char>(byte)));
    }
  }
}

TEST(Quoting, HandlesTheLongestEscapesAtTheEndOfItsBuffer) {
  for (const char* tail : {"\x01\x02\x03", "\"\\\"", "😀é€😀", "é\xff\"é", "\xf0\x9f\x98"}) {
    for (std::size_t length = 480; length < 520; ++length) {
      expect_as_the_library_quotes(std::string(length, 'a') + tail);
      expect_as_the_library_quotes(std::string(length, '\x01') + "abcdefg" + tail + "abcdefgh");
    }
  }
}

TEST(Parsing, KeepsOrderNestingAndLongNumbers) {
  for (const char* text :
       {"1", "[]", "{}", R"({"b":[1,{"z":{},"a":[[],null]},"x"],"a":{"b":true}})",
        "[12345678901234567890123,0.12345678901234567890e-7,-1]"}) {
    EXPECT_EQ(dump(parse_json(text).value()), text);
  }
}

}  // namespace
}  // namespace pgtether::mcp
