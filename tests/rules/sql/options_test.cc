#include "rules/sql/options.h"

#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

void expect_analyze(bool expected, Texts lists) {
  for (const std::string_view list : lists) {
    TokenStream tokens(list, {});
    EXPECT_EQ(take_option_list(tokens, "analyze"), expected) << list;
  }
}

TEST(Options, AreOnInEverySpelling) {
  expect_analyze(true, {"(analyze)", "(ANALYSE)", "(\"analyze\")", "(analyze true)", "(analyze 1)",
                        "(analyze 'on')", "(costs off, analyze, format json)"});
}

TEST(Options, AreOffInEverySpelling) {
  expect_analyze(false, {"(analyze false)", "(analyze OFF)", "(analyze 0)", "(analyze 'False')",
                         "(analyze \"off\")", "(analyze $$off$$)"});
}

TEST(Options, AreOffUnlessNamedAsOptions) {
  expect_analyze(false, {"()", "(costs)", "(format analyze)", "(\"ANALYZE\")", "(a (b, analyze))",
                         "(a 'b, analyze')", "(costs) analyze"});
}

TEST(Options, TakeTheLastMention) {
  expect_analyze(true, {"(analyze off, analyze)"});
  expect_analyze(false, {"(analyze, costs, analyse off)"});
}

TEST(Options, AreOnWhereTheValueIsNotCertain) {
  expect_analyze(true, {"(analyze E'\\x6fff')", "(analyze 'of'\n'f')", "(analyze"});
}

TEST(Options, AreConsumedToTheClosingParenthesis) {
  TokenStream tokens("(a (b, c), d 1) (select 1)", {});
  take_option_list(tokens, "a");
  EXPECT_TRUE(tokens.accept('(') && tokens.at("select"));
}

}  // namespace
}  // namespace pgtether::sql
