-- The last word on whether a key may go, for count.lua, dump.lua and delete.lua.
-- ARGV: the highest counter seen, the largest key to archive or -1 without an archive, the server for
-- idle_clock, then groups of keys.
-- A key's detail is the stamp that was found to meet its rule or, once the key is archived, its fingerprint.
--#include "upstream/prelude.lua"
--#include "lifecycle/inspect/batch.lua"
--#include "lifecycle/inspect/idle_clock.lua"
-- luacheck: push ignore 211
local least_counter, max_size, idle_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), idle_clock(ARGV[3])
local archiving = max_size >= 0
local DIGEST_SIZE = 40

-- Calls `visit` for each group, with the places in it of the keys that may go, and all its keys' stamps.
local function each_stale_group(visit)
    each_group(4, function(group)
        if least_counter > 0 and read_counter(group.stamps) < least_counter then return end
        local keys, details, unused_ms = group.keys, group.details, group.unused_ms
        local stamps = call('HMGET', group.stamps, unpack(keys))
        local queues = call('EXISTS', group.queues) == 1 and call('HMGET', group.queues, unpack(keys)) or {}
        local places, n = {}, 0
        for i = 1, #keys do
            local judged = details[i]
            if #judged > DIGEST_SIZE then judged = string.sub(judged, 1, -DIGEST_SIZE - 1) end
            if stamps[i] == judged and not queues[i]
                and (unused_ms == 0 or idle_ms(keys[i], unused_ms) > 0) then
                n = n + 1
                places[n] = i
            end
        end
        visit(group, places, stamps)
    end)
end

local function is_too_large(key)
    return (call('MEMORY', 'USAGE', key) or 0) > max_size
end

-- Returns a key's fingerprint (its stamp and a digest of the rest), expiry and value; nothing if it is gone.
local function dump(key, stamp)
    local value = call('DUMP', key)
    if not value then return end
    local expires_at = call('PEXPIRETIME', key)
    local digest = redis.sha1hex(string.format('%.0f', expires_at) .. redis.sha1hex(value))
    return stamp .. digest, expires_at, value
end
-- luacheck: pop
