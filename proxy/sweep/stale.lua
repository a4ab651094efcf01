-- What examine.lua and delete.lua share: going through the stale keys of a batch, and answering as stale.h
-- says.
-- ARGV starts with the least counter and the most keys to take.
--#include "upstream/prelude.lua"
--#include "sweep/stale.h"
--#include "sweep/verdict.lua"
-- luacheck: push ignore 211
local least_counter, most = tonumber(ARGV[1]), tonumber(ARGV[2])
local kept, fields, field_count = {queue = 0, pinned = 0, too_large = 0}, {}, 0
local rows_done = 0

-- Calls `take` for each stale key of the group that exists, with the key, its packed stamp and its place in
-- the group. That sets the key's further fields and returns true, if it takes the key. It may set `most` to 0
-- to end the call. `gone`, if given, gets each stale key that does not exist, and its stamp.
local function each_stale_key(group, stride, take, gone)
    if most <= 0 or (least_counter > 0 and read_counter(group.stamps) < least_counter) then return end
    local verdicts, stamps, keys, places = verdicts_of(group)
    -- The keys of a group share their limits, so if one had to show an idle time, all are known to exist.
    local missing = (#keys == 0 or idle_times[keys[1]]) and {} or missing_among(keys)
    for j = 1, #keys do
        local key, i = keys[j], places[j]
        if verdicts[i] ~= 'stale' then
            kept[verdicts[i]] = kept[verdicts[i]] + 1
        elseif missing[key] then
            if gone then gone(key, stamps[i]) end
        else
            fields[field_count + STALE_ROW + 1] = group.offset + i - 1
            if take(key, stamps[i], i) then field_count, most = field_count + stride, most - 1 end
        end
        if most <= 0 then
            rows_done = group.offset + i
            return
        end
    end
end

-- For a key that is being taken.
local function set_field(field, value)
    fields[field_count + field + 1] = value
end

-- Redis's estimate. Some hosted servers give none, which must not keep keys from being deleted.
local can_measure = true
local function bytes_of(key)
    local bytes = can_measure and redis.pcall('MEMORY', 'USAGE', key)
    can_measure = type(bytes) == 'number'
    return can_measure and bytes or 0
end

-- Returns a key's fingerprint (a digest of its stamp and the rest), expiry and value.
local function dump(key, stamp)
    local value, expires_at = call('DUMP', key), call('PEXPIRETIME', key)
    local summary = (stamp or '') .. string.format('%.0f', expires_at) .. redis.sha1hex(value)
    return redis.sha1hex(summary), expires_at, value
end

local function answer(moving, stride)
    fields[field_count + 1] = nil -- the row of a key that was not taken
    return {now_ms, rows_done, moving, kept.queue, kept.pinned, kept.too_large, stride, fields}
end
-- luacheck: pop
