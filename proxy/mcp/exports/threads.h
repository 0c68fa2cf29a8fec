#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include "proxy/net/background.h"

namespace pgtether::mcp::exports {

// A thread for each running export, so that a slow link holds up no other. They are kept for the
// next, since ending one would mean waiting for it.
class Threads {
 public:
  // The thread is taken for as long as `user` exists.
  net::Background& take(std::string principal, std::weak_ptr<const void> user) {
    auto free = std::ranges::find_if(threads_, [](const Thread& t) { return t.user.expired(); });
    if (free == threads_.end()) free = threads_.emplace(free);
    free->principal = std::move(principal);
    free->user = std::move(user);
    return free->background;
  }

  [[nodiscard]] std::size_t taken_by(const std::string& principal) const {
    return static_cast<std::size_t>(std::ranges::count_if(
        threads_, [&](const Thread& t) { return t.principal == principal && !t.user.expired(); }));
  }

 private:
  struct Thread {
    std::string principal;
    std::weak_ptr<const void> user;
    net::Background background;
  };

  std::list<Thread> threads_;
};

}  // namespace pgtether::mcp::exports
