-- Lists the keys that a sweep would delete, and deletes none.
-- ARGV: stale.lua's, the detail, the largest key that can be archived or -1 without an archive, groups of
-- keys.
--#include "sweep/stale.lua"
local detail, max_size = tonumber(ARGV[3]), tonumber(ARGV[4])
local stride = detail == DETAIL_ROW and 1 or detail == DETAIL_DUMP and STALE_VALUE + 1 or STALE_FINGERPRINT
local STEP_BYTES = 64 * 1024
local KEY_OVERHEAD_BYTES = 512 -- a key's commands take as long as this much of a value
local bytes_left = STEP_BYTES

local function too_large()
    kept.too_large = kept.too_large + 1
    return false
end

local function take(key, stamp)
    -- An archive must know the size before it dumps, so here a server that cannot measure is an error.
    local bytes = max_size >= 0 and call('MEMORY', 'USAGE', key)
    if bytes and bytes > max_size then return too_large() end
    if detail == DETAIL_ROW then return true end
    local fingerprint, expires_at, value
    if detail == DETAIL_DUMP then
        fingerprint, expires_at, value = dump(key, stamp)
        bytes_left = bytes_left - #value - KEY_OVERHEAD_BYTES
        if bytes_left <= 0 then most = 0 end
        if #value > max_size then return too_large() end
    end
    local lcn, written_ms = unpack_stamp(stamp)
    set_field(STALE_BYTES, bytes or bytes_of(key))
    set_field(STALE_TYPE, call('TYPE', key).ok)
    set_field(STALE_LCN, lcn or 0)
    set_field(STALE_WRITTEN_MS, written_ms or -1)
    set_field(STALE_FINGERPRINT, fingerprint)
    set_field(STALE_EXPIRY, expires_at)
    set_field(STALE_VALUE, value)
    return true
end

return answer(each_group(5, function(group) each_stale_key(group, stride, take) end), stride)
