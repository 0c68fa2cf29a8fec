#pragma once

#include <memory>
#include <string_view>

#include "proxy/state/redis_url.h"
#include "proxy/state/store.h"

namespace pgtether {

// Of every key. The number is the version of the format: replicas that differ in it share nothing.
inline constexpr std::string_view kRedisPrefix = "pgtether:1";

// Counters, leases and cancels on a Redis or Valkey server. Each store is one replica to it.
std::unique_ptr<Store> make_redis_store(RedisUrl url);

}  // namespace pgtether
