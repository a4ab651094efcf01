-- Reads the record of holds that version 0.2 kept beside the stamps, or puts a fence in its place.
-- KEYS: the stamps, of slot 0 in a Cluster. ARGV: the numbers of the databases, as one word; then nothing, or
-- the version of the record that has been taken over, and the run_id of each master.
--
-- The record is JSON, and of its copies the one with the highest `version` counts:
--     stop      {why, at}: deleting by rules is stopped until LCN RESUME
--     ran       when rules last ran
--     servers   for each master's run_id, {since, promotion, ticks}: its idle clock has been right since then
-- A proxy of that version cannot read packed stamps or last uses, so it must not delete any more. The fence
-- is a record that holds all of its rules and its UNUSED-FOR.
--
-- Returns nothing, or the fields of enum old_field.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local NOTE, FAR_FUTURE_MS = 'holds', 9e12
local stamps, taken_version = KEYS[1], tonumber(ARGV[2])

local function decode(text)
    local is_json, record = pcall(cjson.decode, text)
    if is_json and type(record) == 'table' and type(record.version) == 'number' and
        type(record.servers) == 'table' then
        return record
    end
    return {version = 1, servers = {}, stop = {why = 'the record of holds is damaged', at = now_ms}}
end

local newest, places = nil, {}
for db in string.gmatch(ARGV[1], '%d+') do
    select_db(db)
    local note = call('TYPE', stamps).ok == 'hash' and read_note(stamps, NOTE)
    local record = note and decode(note)
    places[#places + 1] = note and db or nil
    if record and (not newest or record.version > newest.version) then newest = record end
end
if not newest or newest.fence then return {} end

if taken_version == newest.version then
    local fence = {version = math.max(newest.version + 1, now_ms), fence = 1, servers = {}}
    fence.stop = {why = 'a newer lcnproxy uses this Redis, so upgrade this one', at = now_ms}
    for i = 3, #ARGV do
        local promotion = (newest.servers[ARGV[i]] or {}).promotion or ''
        fence.servers[ARGV[i]] = {since = FAR_FUTURE_MS, promotion = promotion, ticks = true}
    end
    for _, db in ipairs(places) do
        select_db(db)
        write_note(stamps, NOTE, cjson.encode(fence))
    end
    return {}
end

local servers, stop = {}, newest.stop or {why = '', at = 0}
for id, server in pairs(newest.servers) do
    servers[#servers + 1] = {id, server.since, server.promotion, server.ticks and 1 or 0}
end
return {newest.version, stop.why, stop.at, newest.ran or 0, servers}
