#pragma once

#include "proxy/session/task.h"

namespace pgtether::session {

// After kFailed the client has been sent an error, and the rest of its batch must not run.
enum class StepResult : bool { kFailed, kOk };

using AsyncStep = Async<StepResult>;

}  // namespace pgtether::session

// Awaits an AsyncStep, and returns its failure from the calling AsyncStep. The result is named
// because g++ 12 miscompiles co_await inside a condition.
#define CO_RETURN_IF_FAILED(step)                                          \
  do {                                                                     \
    const StepResult step_result = co_await (step);                        \
    if (step_result == StepResult::kFailed) co_return StepResult::kFailed; \
  } while (false)
