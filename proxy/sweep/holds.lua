-- Reads the record of holds, brings it up to date, and stores it if asked to; see holds.h.
-- KEYS: the stamps. ARGV: what send_script in holds.c writes. Returns the fields of enum holds_field.
--
-- The record is JSON, and of its copies the one with the highest `version` counts:
--     stop      {why, at}: deleting by rules is stopped until LCN RESUME
--     ran       when rules last ran
--     servers   for each master's run_id, {since, promotion, ticks}: its idle clock has been right since then
-- Times are Redis's, in Unix milliseconds.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local NOTE = 'holds'
local stamps, action, reason, remembered = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local absent_after_ms, is_needed = tonumber(ARGV[4]), ARGV[5] == '1'
local lists_all, databases = ARGV[6] == '1', ARGV[7]
local FIRST_MASTER = 8
local changed = false

local function decode(text)
    local is_json, record = pcall(cjson.decode, text)
    local is_object = is_json and type(record) == 'table'
    if is_object and type(record.version) == 'number' and type(record.servers) == 'table' then
        return record
    end
    changed = true
    return {version = now_ms, servers = {}, stop = {why = 'the record of holds is damaged', at = now_ms}}
end

-- Returns the newest record and its text, the copy in each database that has stamps, and a database without
-- stamps that could take one. An empty database is left empty.
local function read_copies()
    local record, text, copies, spare = nil, nil, {}, nil
    for db in string.gmatch(databases, '%d+') do
        select_db(db)
        local kind = call('TYPE', stamps).ok
        local note = kind == 'hash' and read_note(stamps, NOTE)
        -- A hash without a counter may hold only the sweep lock, and will go with that.
        if note or (kind == 'hash' and read_counter(stamps) > 0) then
            copies[db] = note
            local copy = note and decode(note)
            if copy and (not record or copy.version > record.version) then record, text = copy, note end
        elseif kind == 'hash' or (kind == 'none' and (in_cluster(stamps) or call('DBSIZE') > 0)) then
            spare = spare or db
        end
    end
    return record, text, copies, spare
end

local record, text, copies, spare = read_copies()
if not record and remembered ~= '' then record, text = decode(remembered), remembered end
record = record or {version = 0, servers = {}}

local function stop(why)
    if not record.stop then record.stop, changed = {why = why, at = now_ms}, true end
end

-- Reads what idle_clock_describe wrote.
local function read_master(text_of_master)
    local id, promotion, ticks, was_replica, loaded_keys, uptime_s =
        string.match(text_of_master, '^(.*),(.*),(.),(.),(.),(.*)$')
    return {id = id, promotion = promotion, ticks = ticks == '1', was_replica = was_replica == '1',
        loaded_keys = loaded_keys == '1', started = now_ms - uptime_s * 1000}
end

-- Since when a server that is not in the record can be believed: from the latest moment at which it may have
-- taken over keys. It is believed wholly if it replaces no other server and shows no sign of having done so.
local function first_belief(master, replaces_another)
    if master.was_replica then return now_ms end
    return (replaces_another or master.loaded_keys) and master.started or 0
end

local masters, listed, has_left = {}, {}, false
for i = FIRST_MASTER, #ARGV do
    masters[#masters + 1] = read_master(ARGV[i])
    listed[masters[#masters].id] = true
end
for id in pairs(record.servers) do has_left = has_left or not listed[id] end

local beliefs, watched, has_newcomer = {}, {}, false
for i, master in ipairs(masters) do
    local server, promotion = record.servers[master.id], master.promotion
    if not server then
        server = {since = first_belief(master, has_left), promotion = promotion, ticks = master.ticks}
        record.servers[master.id], changed, has_newcomer = server, true, true
    elseif master.ticks ~= server.ticks or (promotion ~= '' and promotion ~= server.promotion) then
        server.since, server.ticks, changed = now_ms, master.ticks, true
        if promotion ~= '' then server.promotion = promotion end
    end
    if action == 'resume' then server.since = 0 end
    is_needed = is_needed or server.since > 0 or not server.ticks
    beliefs[i], watched[master.id] = server.since, server
end
if has_newcomer and lists_all then record.servers = watched end

if absent_after_ms > 0 and record.ran and now_ms - record.ran > absent_after_ms then
    stop(string.format('the rules had not run for %.0f s, which exceeds sweep-hold-after: the proxy may have '
        .. 'been bypassed, or an old backup restored', (now_ms - record.ran) / 1000))
end
if reason ~= '' then stop(reason) end
if action == 'resume' then record.stop, record.ran, changed = nil, record.ran and now_ms, true end
if action == 'ran' then record.ran, changed = now_ms, true end

if changed then
    record.version = math.max(record.version + 1, now_ms)
    text = cjson.encode(record)
end
is_needed = is_needed or record.stop or action == 'resume'
if is_needed and spare and not next(copies) then copies[spare] = false end

local is_stored = 1
for db, copy in pairs(copies) do
    if copy ~= text and action == 'read' then
        is_stored = 0
    elseif copy ~= text then
        select_db(db)
        write_note(stamps, NOTE, text)
    end
end
local held = record.stop or {why = '', at = 0}
return {now_ms, text, is_stored, held.why, held.at, beliefs}
