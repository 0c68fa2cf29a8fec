#pragma once

#include <cstddef>

// Memory for coroutine frames. A statement needs a dozen, some too large for malloc's quick path,
// so each thread keeps a few of each size for its next statement.
namespace pgtether::session::frames {

void* take(std::size_t size);
void give_back(void* frame, std::size_t size);

}  // namespace pgtether::session::frames
