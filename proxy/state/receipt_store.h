#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>

#include "rules/units.h"

namespace pgtether {

// Keeps a text under each key, for all processes that share the store. An empty text stands for
// none. It opens itself at the first call, and again after a failure. One thread uses it, each call
// blocks, and its errors hold neither a password nor its location.
class ReceiptStore {
 public:
  // `state` is a SQLite file or a redis:// URL.
  static absl::StatusOr<std::unique_ptr<ReceiptStore>> at(const std::string& state);

  virtual ~ReceiptStore() = default;

  virtual absl::StatusOr<std::string> get(std::string_view key) = 0;

  // Durably puts `next` in the place of `expected`, to be forgotten after `lifetime`. False if the
  // key holds something else. After an error, it may or may not have happened.
  virtual absl::StatusOr<bool> replace(std::string_view key, std::string_view expected,
                                       std::string_view next, Duration lifetime) = 0;
};

}  // namespace pgtether
