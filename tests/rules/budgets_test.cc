#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "rules/managed_settings.h"
#include "rules/meter.h"
#include "rules/units.h"
#include "rules/violation.h"

namespace pgtether {
namespace {

using namespace std::chrono_literals;

TEST(Units, AreReadInAnyCaseAndPrintedExactly) {
  EXPECT_EQ(parse_bytes(" 1.5 gb "), megabytes(1536));
  EXPECT_EQ(parse_bytes("12"), Bytes{12});
  EXPECT_EQ(parse_duration("5MIN"), 5min);
  EXPECT_EQ(parse_duration("250"), 250ms);
  EXPECT_EQ(parse_duration("0.4ms"), 0ms);
  EXPECT_EQ(to_string(megabytes(1536)), "1536MB");
  EXPECT_EQ(to_string(Bytes{0}), "0B");
  EXPECT_EQ(to_string(90s), "90s");
  EXPECT_EQ(to_string(60s), "1min");
}

TEST(Units, RefuseWhatIsNoAmount) {
  for (const char* text : {"", "MB", "-1", "1e3", "inf", "nan", "5s", "1 MB x", "99999999TB"}) {
    EXPECT_FALSE(parse_bytes(text)) << text;
  }
}

class SpentAccount final : public Account {
 public:
  Admission admit(Claim, Instant) override { return {}; }
  void release() override {}
  Allowance charge(const Usage&) override { return {}; }
  Violation exhausted(Resource resource) override {
    return {Code::kQuotaExceeded, resource == Resource::kRows ? "rows" : "bytes"};
  }
};

Policy small() {
  return {.max_rows = Rows{2}, .max_catalog_rows = Rows{3}, .max_bytes = Bytes{100}};
}

// Offers rows of `size` until one is turned down.
Violation fill(Meter meter, std::uint64_t size) {
  while (meter.admit(Rows{1}, Bytes{size})) continue;
  SpentAccount account;
  return meter.explain(Rows{1}, Bytes{size}, account);
}

void expect_trip(const Violation& violation, Code code, std::uint64_t observed) {
  EXPECT_EQ(violation.code, code);
  EXPECT_EQ(violation.observed, observed);
}

TEST(Meter, TripsOnTheFirstRowBeyondABudget) {
  const Meter fresh(small(), false, {});
  expect_trip(fill(fresh, 50), Code::kRowLimit, 3);
  expect_trip(fill(fresh, 51), Code::kByteLimit, 102);
  expect_trip(fill(fresh, 100), Code::kByteLimit, 200);
  expect_trip(fill(fresh, 101), Code::kRowTooWide, 101);
  expect_trip(fill(Meter(small(), true, {}), 1), Code::kRowLimit, 4);
}

TEST(Meter, GoesOnFromEarlierFetches) {
  expect_trip(fill(Meter(small(), false, {Rows{1}, Bytes{10}}), 101), Code::kByteLimit, 111);
}

TEST(Meter, QuotaLowersItsCeilingButNeverRaisesIt) {
  Meter meter(small(), false, {});
  meter.cap({.rows = Rows{1}});
  EXPECT_EQ(fill(meter, 10).message, "rows");
  meter.cap({.bytes = Bytes{15}});
  EXPECT_EQ(fill(meter, 10).message, "bytes");
  meter.cap({.rows = Rows{50}});
  expect_trip(fill(meter, 10), Code::kRowLimit, 3);
}

TEST(Meter, OnceLiftedItOnlyCounts) {
  Meter meter(small(), false, {});
  meter.lift();
  meter.cap({.rows = Rows{0}});
  EXPECT_TRUE(meter.admit(Rows{1}, Bytes{500}));
  EXPECT_EQ(meter.tally().bytes, Bytes{500});
}

TEST(Violation, DetailIsAsciiJson) {
  EXPECT_EQ(detail_json(row_limit("max_rows", Rows{2}, Rows{3}), "\"\u00e9", "t"),
            R"({"code":"row_limit","limit":2,"observed":3,"policy":"\"\u00e9","trace_id":"t"})");
  EXPECT_EQ(cost_limit(10, 1e300).observed, std::uint64_t{1} << 53U);
}

TEST(Violation, ReferencePageHasEveryCodeAndNoOther) {
  std::ostringstream expected;
  for (const CodeInfo& code : all_codes()) {
    expected << "| `" << code.name << "` | " << code.sqlstate << " | " << code.category << " | "
             << (code.retryable ? "yes" : "no") << " | " << code.hint << " |\n";
  }
  std::ostringstream page;
  page << std::ifstream("docs/errors.md").rdbuf();
  EXPECT_NE(page.str().find("---|\n" + expected.str() + "\n"), std::string::npos)
      << "docs/errors.md should have these rows:\n"
      << expected.str();
}

using Cause = ManagedSettings::Cause;
using Values = ManagedSettings::Values;

TEST(ManagedSettings, InjectTheBudgetOrAStricterRequest) {
  const Values requested{{"statement_timeout", "2000"},
                         {"lock_timeout", "0"},
                         {"idle_in_transaction_session_timeout", "nonsense"},
                         {"default_transaction_read_only", "off"}};
  const Values expected{{"statement_timeout", "2s"},
                        {"lock_timeout", "5s"},
                        {"idle_in_transaction_session_timeout", "1min"},
                        {"default_transaction_read_only", "on"}};
  EXPECT_EQ(ManagedSettings({}, requested).inject(), expected);
  EXPECT_EQ(ManagedSettings({.mode = Mode::kObserve}, requested).inject(), Values());
}

TEST(ManagedSettings, MayOnlyBeLowered) {
  const ManagedSettings settings({}, {});
  const auto correct = [&](std::string_view shown) {
    return settings.correct("lock_timeout", shown, Cause::kClientSetIt).value_or("stands");
  };
  EXPECT_EQ(correct("1ms"), "stands");
  EXPECT_EQ(correct("5s"), "stands");
  EXPECT_EQ(correct("5001ms"), "5s");
  EXPECT_EQ(correct("0"), "5s");
  EXPECT_EQ(correct(""), "5s");
}

TEST(ManagedSettings, ReloadReplacesTheOldBudgetButNotTheClientsValue) {
  ManagedSettings settings({}, {});
  settings.inject();
  EXPECT_FALSE(settings.follow({}));
  EXPECT_TRUE(settings.survive_reset());

  EXPECT_TRUE(settings.follow({.access = Access::kReadWrite, .lock_timeout = 9s}));
  EXPECT_FALSE(settings.survive_reset());
  EXPECT_EQ(settings.correct("lock_timeout", "5s", Cause::kRefresh), "9s");
  EXPECT_FALSE(settings.correct("lock_timeout", "1s", Cause::kRefresh));
  EXPECT_EQ(settings.correct(ManagedSettings::kReadOnly, "on", Cause::kRefresh), "off");
}

}  // namespace
}  // namespace pgtether
