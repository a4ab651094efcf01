-- One step through the stamps, which drops those that are dead; see scrub.h.
-- ARGV: the feed, the hash that holds the lock, this proxy's name, 1 if no hashes follow those given, the
-- cursor, how many stamps to look at, and then the hashes.
-- Returns the fields of enum step_field in scrub.c, or nil if the walk must end here.
--#include "upstream/prelude.lua"
--#include "lcn/dead.lua"
--#include "feed/append.lua"
local feed, home, holder, are_last = feed_open(ARGV[1]), ARGV[2], ARGV[3], ARGV[4] == '1'
local cursor, size = ARGV[5], tonumber(ARGV[6])
local FIRST_HASH, LOCK, TERM_MS = 7, 'clearing', 4000
local MOST_TO_DROP = 3000 -- a hash that Redis keeps as one listpack comes in one page, however long

-- The lock only limits load, so a walk does without it while its slot is moving.
local has_lock = serves(home)
if not feed or (has_lock and not take_lock(home, LOCK, holder, TERM_MS, now_ms)) then return false end

local hashes_done, checked, dropped, bytes = 0, 0, 0, 0

local function scrub_page(stamps)
    local next_cursor, keys, values, reserved = scan_stamps(stamps, cursor, size - checked)
    if not next_cursor then error(keys) end
    local dead = dead_among(keys, values)
    for i = #dead, MOST_TO_DROP + 1, -1 do dead[i] = nil end
    for i = 1, #keys do bytes = bytes + #keys[i] end
    checked, dropped = checked + #keys, dropped + drop_stamps(stamps, dead)
    feed_append(feed, dead)
    drop_lapsed_pins(stamps, reserved, now_ms)
    return next_cursor
end

repeat
    local stamps = ARGV[FIRST_HASH + hashes_done]
    cursor = serves(stamps) and scrub_page(stamps) or '0'
    if cursor == '0' then hashes_done = hashes_done + 1 end
until cursor ~= '0' or checked >= size or not ARGV[FIRST_HASH + hashes_done]

if has_lock and are_last and not ARGV[FIRST_HASH + hashes_done] then drop_note(home, LOCK) end
return {hashes_done, cursor, checked, dropped, bytes}
