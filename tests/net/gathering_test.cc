#include "proxy/net/gathering.h"

#include <gtest/gtest.h>

namespace pgtether::net {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPiece = kilobytes(8).value;

TEST(Gathering, NeverDelaysASmallResult) {
  Gathering gathering;
  for (int piece = 0; piece < 1000; ++piece) gathering.after_read(kPiece, 1, true);
  EXPECT_EQ(gathering.after_read(100, 0, true), 0us);
  EXPECT_EQ(gathering.after_read(kPiece - 1, 1, true), 0us);
}

TEST(Gathering, SparesALoneClientsShortResult) {
  Gathering gathering;
  for (int piece = 0; piece < 48; ++piece) EXPECT_EQ(gathering.after_read(kPiece, 1, false), 0us);
  EXPECT_GT(gathering.after_read(kPiece, 1, false), 0us);
}

TEST(Gathering, WaitsUnderAMillisecond) {
  Gathering gathering;
  for (int piece = 0; piece < 1000; ++piece)
    EXPECT_LE(gathering.after_read(kPiece, 1, true), 800us);
  EXPECT_EQ(gathering.after_read(kPiece, 1, true), 800us);
  EXPECT_EQ(gathering.after_read(20, 4096, true), 800us);
}

TEST(Gathering, StopsWaitingWhereTheSocketFillsUp) {
  Gathering gathering;
  for (int read = 0; read < 3; ++read) gathering.after_read(32 * kPiece, 1, true);
  EXPECT_EQ(gathering.after_read(32 * kPiece, 1, true), 0us);
}

}  // namespace
}  // namespace pgtether::net
