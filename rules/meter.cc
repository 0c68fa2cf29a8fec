#include "rules/meter.h"

#include <algorithm>

namespace pgtether {

Meter::Meter(const Policy& policy, bool reads_only_catalogs, Tally so_far)
    : tally_(so_far), catalog_(reads_only_catalogs) {
  const Limit<Rows>& max_rows = catalog_ ? policy.max_catalog_rows : policy.max_rows;
  budget_ = {max_rows.value_or(kUnlimited.rows), policy.max_bytes.value_or(kUnlimited.bytes)};
  ceiling_ = budget_;
}

Violation Meter::explain(Rows rows, Bytes size, Account& account) const {
  if (tally_.rows + rows > budget_.rows) {
    return row_limit(catalog_ ? "max_catalog_rows" : "max_rows", budget_.rows, tally_.rows + rows);
  }
  if (tally_.bytes + size > budget_.bytes) {
    const bool first_row = rows.value > 0 && tally_.rows.value == 0;
    return first_row && size > budget_.bytes ? row_too_wide(budget_.bytes, size)
                                             : byte_limit(budget_.bytes, tally_.bytes + size);
  }
  return account.exhausted(tally_.rows + rows > ceiling_.rows ? Resource::kRows : Resource::kBytes);
}

void Meter::cap(const Allowance& allowance) {
  if (lifted_) return;
  ceiling_ = budget_;
  if (allowance.rows) ceiling_.rows = std::min(budget_.rows, tally_.rows + *allowance.rows);
  if (allowance.bytes) ceiling_.bytes = std::min(budget_.bytes, tally_.bytes + *allowance.bytes);
}

void Meter::lift() {
  budget_ = kUnlimited;
  ceiling_ = kUnlimited;
  lifted_ = true;
}

}  // namespace pgtether
