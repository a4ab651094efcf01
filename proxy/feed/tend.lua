-- Creates, trims or removes one stream. KEYS: the stamps and the stream.
-- ARGV: which of those to do, the feed's nonce, the most that the entries may cost, the retention in ms,
-- and two ids for has_lost_entries.
-- Trimming returns enum tended_field of streams.c, or nothing if the stream is missing or damaged.
--#include "upstream/prelude.lua"
--#include "feed/search.lua"
local stamps, stream, action = KEYS[1], KEYS[2], ARGV[1]
local nonce, limit, retention_ms = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local stored_nonce, next_offset, stored_limit = read_head(stamps)

if action == 'remove' then
    if stored_nonce and stored_nonce ~= nonce then return 0 end
    call('HDEL', stamps, FEED_HEAD)
    call('UNLINK', stream)
    return 0
end

local function is_intact()
    if stored_nonce ~= nonce or call('TYPE', stream).ok ~= 'stream' then return false end
    local last = last_entry_until(stream, math.huge)
    return last and last.offset + entry_cost(last.names) == next_offset
        and not has_lost_entries(stream, ARGV[5], ARGV[6])
end

if not is_intact() then
    if action ~= 'create' then return {} end
    allow_feed_writes(stamps)
    call('UNLINK', stream)
    call('XADD', stream, entry_id(0, nonce), '', '')
    write_head(stamps, nonce, entry_cost(''), limit)
    return 0
end

-- The last entry from before the retention stays, because a cursor that is still good may point at it.
-- Trimming takes an XADD, and the empty entries that this leaves are no reason to trim again.
local first = entry_from(stream, 0)
local expired_until_us = feed_clock() - retention_ms * 1000
local kept = last_entry_until(stream, expired_until_us) or first
local has_expired = kept.offset > first.offset
    and (kept.names ~= '' or kept.offset - first.offset > entry_cost(''))
if has_expired or limit ~= stored_limit then
    allow_feed_writes(stamps)
    write_head(stamps, nonce, next_offset, limit)
    if has_expired or next_offset - first.offset > limit then
        add_entries(stamps, stream, {''}, 1, kept.offset)
    end
end
local following = entry_from(stream, kept.offset + 1)
return {kept.offset, next_offset, following and (following.time_us - expired_until_us) / 1000 + 1 or 2 ^ 40}
