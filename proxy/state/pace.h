#pragma once

#include <chrono>

#include "rules/units.h"

// The pace at which the ledger and its store keep in step. The bounds in docs/fair-use.md follow
// from these figures.
namespace pgtether::pace {

// Between rounds that take in everything in use.
inline constexpr Duration kFullRound = std::chrono::milliseconds(100);
// Between rounds while slots are passing from one replica to another.
inline constexpr Duration kQuickRound = std::chrono::milliseconds(10);
// Between rounds while the store is failing.
inline constexpr Duration kRetry = std::chrono::milliseconds(500);

// A counter is kept up to date for this long after its last use.
inline constexpr Duration kWarm = std::chrono::seconds(1);
// A replica that gains a slot keeps its place for this long, so that handing over is not all it
// does.
inline constexpr Duration kTurn = std::chrono::milliseconds(100);

// How long an answer is acted on, and how long a claim waits for one.
inline constexpr Duration kTrust = std::chrono::seconds(3);
// How long the store keeps a lease that is not renewed.
inline constexpr Duration kLease = std::chrono::seconds(5);
static_assert(kTrust < kLease, "a replica must stop using a slot before another can be given it");

}  // namespace pgtether::pace
