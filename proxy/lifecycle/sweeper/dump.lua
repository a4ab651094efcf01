-- Reads stale keys for the archive, until it has done a step's worth of work.
-- Returns how many rows it has dealt with or 0 for all, how many keys were too large, and for each of the
-- others {row, fingerprint, expiry, value}.
--#include "lifecycle/sweeper/stale.lua"
local STEP_BYTES = 64 * 1024
local KEY_OVERHEAD_BYTES = 512 -- a key's commands take as long as this much of a value
local bytes_left, rows_done, too_large, dumps = STEP_BYTES, 0, 0, {}

local function take(key, stamp, row)
    local fingerprint, expires_at, value
    local fits = not is_too_large(key)
    if fits then fingerprint, expires_at, value = dump(key, stamp) end
    if not fits or (value and #value > max_size) then
        too_large = too_large + 1
    elseif value then
        dumps[#dumps + 1] = {row, fingerprint, expires_at, value}
    end
    bytes_left = bytes_left - #(value or '') - KEY_OVERHEAD_BYTES
    if bytes_left <= 0 then rows_done = row + 1 end
end

each_group(4, function(group)
    if bytes_left <= 0 then return end
    each_stale_key(group, function(key, i, stamp)
        if bytes_left > 0 then take(key, stamp, group.offset + i - 1) end
    end)
end)
return {rows_done, too_large, dumps}
