#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "proxy/state/book.h"
#include "proxy/state/ledger.h"

namespace pgtether {

// Ledger::connect(), on a book that must outlive the account.
std::variant<std::unique_ptr<SessionAccount>, Violation> open_account(Book& book, Holder holder,
                                                                      std::function<void()> wake);

// Ledger::quota_use().
std::vector<QuotaUse> read_quotas(Book& book, const Holder& holder);

}  // namespace pgtether
