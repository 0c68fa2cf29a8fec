#include "tests/session/simulation/statistics.h"

#include <utility>

#include "tests/session/write_support.h"

namespace pgtether::simulation {
namespace {

constexpr std::uint32_t kWrittenTableOid = 20'000;
constexpr std::uint32_t kDroppedTableOid = 20'001;

}  // namespace

void Statistics::add_rows(std::uint64_t inserted, std::uint64_t updated) {
  counters_.inserted += inserted;
  counters_.updated += updated;
}

void Statistics::add_drop(const Command& command) {
  ++drop_count_;
  last_dropped_rows_ = *command.dropped_rows;
}

void Statistics::on_idle() {
  if (std::exchange(is_flush_forced_, false) || ++idle_count_ % 7 == 0) counters_ = {};
}

session::InternalRows Statistics::run_query(const Portal& portal, const Transaction& transaction) {
  switch (portal.command->query) {
    case InternalQuery::kEffect:
    case InternalQuery::kEffectIfWritten:
      return measure_effect(portal, transaction);
    case InternalQuery::kCounters:
      return {session::make_counter_row(kWrittenTableOid, counters_)};
    case InternalQuery::kFlush:
      is_flush_forced_ = true;
      return {{""}};
    case InternalQuery::kDescribeDrops:
      return {{std::to_string(kDroppedTableOid), "0", absl::BytesToHexString("s.u"), "s.u", "",
               "8192", "t", "f", "t", "read committed"}};
    case InternalQuery::kCountDrops:
      return {{std::to_string(last_dropped_rows_)}};
    case InternalQuery::kNone:
      break;
  }
  return {};
}

session::InternalRows Statistics::measure_effect(const Portal& portal,
                                                 const Transaction& transaction) {
  if (!transaction.has_writes() && portal.command->query == InternalQuery::kEffectIfWritten)
    return {};
  is_flush_forced_ |= portal.command->flushes_counters;

  session::InternalRows rows = {session::make_effect_row({.oid = kLargeObjectMetadataOid})};
  // Only a table that the transaction has locked is listed.
  if (transaction.has_writes()) {
    rows.push_back(
        session::make_effect_row({.oid = kWrittenTableOid,
                                  .counters = counters_,
                                  .has_deferred_triggers = transaction.has_deferred_triggers()}));
  }
  if (portal.catalog_version != drop_count_) {
    rows.push_back(
        session::make_effect_row({.oid = kDroppedTableOid, .name = "s.u", .is_dropped = true}));
  }
  return rows;
}

}  // namespace pgtether::simulation
