-- Makes changes to the shared hash, and tells the caller what it has not seen yet. KEYS: the hash.
-- ARGV: the caller's position; a cursor to read a page of the whole hash, or ''; then for each change its
-- field, its condition, the expected value, when it lapses and its value. Returns enum sync_field.
--#include "upstream/prelude.lua"
--#include "coord/log.lua"
--#include "coord/shared.h"
--#include "coord/sync.h"
local shared, position, cursor = KEYS[1], ARGV[1], ARGV[2]
local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now_ms = math.floor(now_us / 1000)
local head = call('HGET', shared, 'head') or ''

local function holds(condition, expected, stored)
    local until_ms, value = string.match(stored or '', '^(%d+) (.*)$')
    local is_absent = not value or (until_ms ~= '0' and tonumber(until_ms) <= now_ms)
    if is_absent then return condition ~= SHARED_IF_EXPECTED, false end
    return condition == SHARED_ALWAYS or (condition ~= SHARED_IF_ABSENT and value == expected), true
end

local function store(field, entry)
    local birth, number = read_position(head)
    local time = string.format('%.0f', now_us)
    number = (number or 0) + 1
    head = string.format('%s %.0f %s', birth or time, number, time)
    -- This goes first also because Redis lets a script that has written go on writing with memory full.
    call('HDEL', shared, field)
    call('HSET', shared, 'head', head, log_field(number), time .. ' ' .. field)
    if entry then call('HSET', shared, field, entry) end
end

-- `lapses` is '' to remove the entry, '+' and a duration, or a time. Returns whether the change counts.
local function change(field, condition, expected, lapses, value)
    local stored = call('HGET', shared, field)
    local is_allowed, was_there = holds(tonumber(condition), expected, stored)
    if string.sub(lapses, 1, 1) == '+' then lapses = string.format('%.0f', now_ms + string.sub(lapses, 2)) end
    local entry = lapses ~= '' and lapses .. ' ' .. value
    if is_allowed and entry ~= stored then store(field, entry) end
    return is_allowed and (entry or was_there)
end

local function make_changes(fields)
    local applied = 0
    for i = 3, #ARGV, 5 do
        if change(unpack(ARGV, i, i + 4)) then applied = applied + 1 end
        fields[#fields + 1] = ARGV[i]
    end
    return applied
end

if cursor == SYNC_PUTTING_BACK then return {now_ms, SYNC_CURRENT, '', make_changes({}), '', {}} end
if cursor ~= '' then
    local page = call('HSCAN', shared, cursor, 'COUNT', 200)
    return {now_ms, SYNC_CURRENT, head, 0, page[1], page[2]}
end

-- A caller whose copy cannot be continued must first read all, so its changes wait.
local fields, is_behind = changes_between(shared, position, head)
if not fields then return {now_ms, is_behind and SYNC_BEHIND or SYNC_DIVERGED, head, 0, '', {}} end
local applied, entries, listed = make_changes(fields), {}, {}
for _, field in ipairs(fields) do
    if not listed[field] then
        listed[field], entries[#entries + 1] = true, field
        entries[#entries + 1] = call('HGET', shared, field) or ''
    end
end
return {now_ms, SYNC_CURRENT, head, applied, '', entries}
