#include "rules/writes/limits.h"

#include <cstdint>

namespace pgtether {
namespace {

Limit<Rows> multiply_limit(const Limit<Rows>& limit, std::uint64_t factor) {
  if (!limit || limit->value > UINT64_MAX / factor) return std::nullopt;
  return Rows{limit->value * factor};
}

}  // namespace

WriteLimits get_write_limits(const Policy& policy, bool is_disposable) {
  if (is_disposable) return {};
  const Limit<Rows>& changed = policy.max_rows_changed;
  return {
      .changed = changed,
      .inserted = policy.max_rows_inserted.value_or(multiply_limit(changed, 100)),
      .changed_per_hour = policy.max_rows_changed_per_hour.value_or(multiply_limit(changed, 10)),
      .dropped = policy.max_rows_dropped};
}

}  // namespace pgtether
