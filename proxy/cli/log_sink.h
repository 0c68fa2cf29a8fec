#pragma once

#include <spdlog/common.h>

namespace pgtether::cli {

// Writes to standard error. While nobody reads that, it drops lines and counts them: waiting would
// stop the clocks that enforce the budgets.
spdlog::sink_ptr make_log_sink();

}  // namespace pgtether::cli
