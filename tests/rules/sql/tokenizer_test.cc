#include "rules/sql/tokenizer.h"

#include <string>

#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

// The tokens with bars between them, and a question mark for an unreadable rest.
std::string cut(std::string_view text, Dialect dialect = {}) {
  std::string result;
  Tokenizer tokenizer(text, dialect);
  for (Token token = tokenizer.next(); token.kind != TokenKind::kEnd; token = tokenizer.next()) {
    if (!result.empty()) result += '|';
    result += token.kind == TokenKind::kUnreadable ? "?" : token.text;
  }
  return result;
}

void expect_cuts(Cases<std::string_view> cases, Dialect dialect = {}) {
  for (const auto& [text, tokens] : cases) EXPECT_EQ(cut(text, dialect), tokens);
}

std::string name(std::string_view text, Encoding encoding = Encoding::kUtf8) {
  return std::string(Name(Tokenizer(text, {.encoding = encoding}).next(), encoding).view());
}

TEST(Tokenizer, SkipsComments) {
  expect_cuts({{"a -- ; '\n b", "a|b"},
               {"a --\r b", "a|b"},
               {"a /* /* ; */ ' */ b", "a|b"},
               {"a /*/ b */ c", "a|c"},
               {"1+/**/2*--3", "1|+|2|*"}});
}

TEST(Tokenizer, FollowsEachQuoting) {
  expect_cuts({{"'a'';' b", "'a'';'|b"},
               {R"('\' b)", R"('\'|b)"},
               {R"(e'\';\\' b)", R"(e'\';\\'|b)"},
               {R"(the'\' b)", R"(the|'\'|b)"},
               {"b'1''0'", "b'1'|'0'"},
               {"$a$ $b$ ' $A$ $a$ b", "$a$ $b$ ' $A$ $a$|b"},
               {"a$$ $1$$;$$", "a$$|$1|$$;$$"},
               {R"("a"";" b)", R"("a"";"|b)"},
               {"U&'a' /**/ UESCAPE '!' b", "U&'a' /**/ UESCAPE '!'|b"}});
}

TEST(Tokenizer, ContinuesAStringAfterANewlineWithTheSameEscapes) {
  expect_cuts({{"E'a' -- c\n '\\';' b", "E'a' -- c\n '\\';'|b"},
               {"E'a' '\\' b", "E'a'|'\\'|b"},
               {"E'a' /**/\n'\\' b", "E'a'|'\\'|b"}});
}

TEST(Tokenizer, FollowsStandardConformingStrings) {
  expect_cuts(
      {{R"('\';' b)", R"('\';'|b)"}, {R"(n'\';' b)", R"(n'\';'|b)"}, {R"(x'\' b)", R"(x'\'|b)"}},
      {.standard_conforming_strings = false});
}

TEST(Tokenizer, ReadsNumbersOfEveryVersion) {
  expect_cuts({{"0x1F 0o17 0b1_0 1_000.0_1e+1_0 .5 1.", "0x1F|0o17|0b1_0|1_000.0_1e+1_0|.5|1."},
               {"1..2", "1|.|.2"},
               {"1into", "1|into"},
               {"1_0$$; b", "1|_0$$|;|b"},
               {R"(1e'\'' b)", R"(1|e'\''|b)"}});
}

TEST(Tokenizer, StepsOverCharactersWhoseLaterBytesLookLikeAscii) {
  for (const Encoding encoding : {Encoding::kShiftJis, Encoding::kDoubleByte, Encoding::kGb18030}) {
    expect_cuts({{"E'\x95\\';b", "E'\x95\\'|;|b"},
                 {"E'\\\x95\\';b", "E'\\\x95\\'|;|b"},
                 {"\x95[ b", "\x95[|b"}},
                {.encoding = encoding});
  }
  expect_cuts({{"E'\x95\\';b'", "E'\x95\\';b'"}}, {.encoding = Encoding::kSingleByte});
}

TEST(Tokenizer, GivesUpWhereTheServersReadingIsNotCertain) {
  expect_cuts({{"a 'b; c", "a|?"},
               {"a \"b", "a|?"},
               {"a /* /* */", "a|?"},
               {"a $x$ $X$", "a|?"},
               {"a E'\\", "a|?"},
               {R"(U&"a" UESCAPE E'\x21' b)", "?"}});
  expect_cuts({{"a; 'b'", "a|;|'b'"}, {"a; '\xe9'; c", "a|;|?"}}, {.encoding = Encoding::kUnknown});
  // SHIFT_JIS_2004 converts 0x815F to a backslash, and SJIS converts 0x81E0 and 0x8790 alike.
  expect_cuts({{"E'\x81\x5f'; b --'", "?"},
               {"U&\"\x81\x5f"
                "0061\"",
                "?"},
               {"$\x81\xe0$ $\x81\xe0$", "?"}},
              {.encoding = Encoding::kShiftJis});
}

TEST(Name, IsSpelledAsTheServerSpellsIt) {
  EXPECT_EQ(name("FooÉ"), "fooÉ");
  EXPECT_EQ(name(R"("Fo""o\")"), "Fo\"o\\");
  EXPECT_EQ(name(R"(U&"\0061\+000062\\\00e9\D83D\DE00")"), "ab\\é😀");
  EXPECT_EQ(name(R"(u&"!0061\!!" uescape '!')"), "a\\!");
  EXPECT_EQ(name(R"(u&"\0061" uescape '\')"), "a");
  EXPECT_EQ(name("\x83"
                 "AB",
                 Encoding::kShiftJis),
            "\x83"
            "Ab");
}

TEST(Name, IsTruncatedBetweenCharacters) {
  EXPECT_EQ(name(std::string(70, 'A')), std::string(63, 'a'));
  EXPECT_EQ(name('"' + std::string(62, 'a') + "éb\""), std::string(62, 'a'));
}

TEST(Dialect, KnowsTheServersEncodings) {
  const Cases<Encoding> cases = {
      {"UTF8", Encoding::kUtf8},          {"LATIN9", Encoding::kSingleByte},
      {"WIN1252", Encoding::kSingleByte}, {"EUC_TW", Encoding::kEucTaiwan},
      {"EUC_JIS_2004", Encoding::kEuc},   {"SHIFT_JIS_2004", Encoding::kShiftJis},
      {"GBK", Encoding::kDoubleByte},     {"GB18030", Encoding::kGb18030},
      {"UTF16", Encoding::kUnknown}};
  for (const auto& [text, encoding] : cases) EXPECT_EQ(encoding_named(text), encoding) << text;
}

TEST(Dialect, CountsAndClipsByCharacter) {
  EXPECT_EQ(count_characters("aé😀", Encoding::kUtf8), 3);
  EXPECT_EQ(count_characters("\x81\x30\x81\x30\x81\x40", Encoding::kGb18030), 2);
  EXPECT_EQ(count_characters("\xb1\x95\\\x95", Encoding::kShiftJis), 3);
  EXPECT_EQ(clip("aé😀", 6, Encoding::kUtf8), "aé");
  EXPECT_EQ(clip("aé", 3, Encoding::kUtf8), "aé");
  EXPECT_EQ(clip("é", 1, Encoding::kUtf8), "");
}

TEST(Dialect, MattersOnlyWithBackslashesOrWideCharacters) {
  EXPECT_FALSE(depends_on_dialect("select 'a''b'"));
  EXPECT_TRUE(depends_on_dialect("select '\\'"));
  EXPECT_TRUE(depends_on_dialect("select é"));
}

}  // namespace
}  // namespace pgtether::sql
