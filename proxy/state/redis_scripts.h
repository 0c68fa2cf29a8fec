#pragma once

#include <string_view>

// What must happen atomically in Redis. Running a script twice has the effect of running it once.
namespace pgtether::redis_scripts {

// Adds a batch to one window, unless it has been added before, and gives the window's totals.
// Amounts stay strings throughout, because Lua's numbers do not hold every 64-bit integer.
inline constexpr std::string_view kAddUsage = R"lua(
local key, sender, batch, keep_ms = KEYS[1], 'batch:' .. ARGV[1], ARGV[2], ARGV[3]
local fields = {'statements', 'rows', 'bytes', 'time_us'}

if tonumber(batch) > tonumber(redis.call('HGET', key, sender) or 0) then
  for i, field in ipairs(fields) do
    redis.call('HINCRBY', key, field, ARGV[3 + i])
  end
  redis.call('HSET', key, sender, batch)
  redis.call('PEXPIRE', key, keep_ms)
end
return redis.call('HMGET', key, unpack(fields))
)lua";

// Renews one replica's lease on a principal's slots, and gives the number that it may use: its fair
// share, as far as the others have let go of it. Only the server's clock is used.
inline constexpr std::string_view kRenewLease = R"lua(
local key, replica = KEYS[1], ARGV[1]
local limit, holding, wanted = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local lease_ms, turn_ms = tonumber(ARGV[5]), tonumber(ARGV[6])

if holding == 0 and wanted == 0 then
  redis.call('HDEL', key, replica)
  return 0
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local own = {replica = replica, wanted = wanted, gained = 0, share = 0}
local leases, free = {own}, limit
local stored = redis.call('HGETALL', key)
for i = 1, #stored, 2 do
  local lease = cjson.decode(stored[i + 1])
  if stored[i] == replica then
    own.gained = lease.gained
  elseif lease.expires <= now then
    redis.call('HDEL', key, stored[i])
  else
    lease.replica, lease.share = stored[i], 0
    table.insert(leases, lease)
    free = free - lease.held
  end
end

-- Slots are dealt like cards. A replica whose turn has just begun is dealt to first, and then
-- the one that has gone longest without gaining a slot.
local function rank(lease)
  return now - lease.gained < turn_ms and -1 or lease.gained
end
table.sort(leases, function(a, b)
  if rank(a) ~= rank(b) then return rank(a) < rank(b) end
  return a.replica < b.replica
end)
local undealt = limit
while undealt > 0 and own.share < wanted do
  for _, lease in ipairs(leases) do
    if undealt > 0 and lease.share < lease.wanted then
      lease.share, undealt = lease.share + 1, undealt - 1
    end
  end
end

local granted = math.max(math.min(own.share, free), 0)
redis.call('HSET', key, replica, cjson.encode({
  held = math.max(holding, granted),
  wanted = wanted,
  gained = granted > holding and now or own.gained,
  expires = now + lease_ms,
}))
redis.call('PEXPIRE', key, lease_ms)
return granted
)lua";

// Puts one record in the place of another. Empty stands for none. If it is sent again, because its
// reply was lost, it finds its own work and succeeds.
inline constexpr std::string_view kReplaceReceipt = R"lua(
local expected, wanted, lifetime_ms = unpack(ARGV)
local held = redis.call('GET', KEYS[1]) or ''
if held == wanted then return 1 end
if held ~= expected then return 0 end
if wanted == '' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], wanted, 'PX', lifetime_ms)
end
return 1
)lua";

}  // namespace pgtether::redis_scripts
