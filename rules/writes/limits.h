#pragma once

#include "rules/policy.h"

namespace pgtether {

// The write budgets in force. A default-constructed value has none.
struct WriteLimits {
  [[nodiscard]] bool has_any() const { return changed || inserted || changed_per_hour || dropped; }

  Limit<Rows> changed;
  Limit<Rows> inserted;
  Limit<Rows> changed_per_hour;
  Limit<Rows> dropped;
};

// No write budget applies in a disposable database.
WriteLimits get_write_limits(const Policy& policy, bool is_disposable = false);

}  // namespace pgtether
