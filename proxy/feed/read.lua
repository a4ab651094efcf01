-- Reads on from an entry. KEYS: the stream.
-- ARGV: two ids for has_lost_entries, then the entry's id and about how many bytes to read, or `$`.
-- Returns 1 if more entries follow or else 0, then the id and names of that entry and of each later one.
-- For `$` that is the last entry alone. Returns nothing if the entry, or one after it, is missing.
--#include "upstream/prelude.lua"
--#include "feed/search.lua"
local stream, id = KEYS[1], ARGV[3]
if has_lost_entries(stream, ARGV[1], ARGV[2]) then return {} end
if id == '$' then
    local last = last_entry_until(stream, math.huge)
    return last and {0, last.id, last.names} or {}
end

local start = parse_entry(call('XRANGE', stream, id, id)[1])
if not start then return {} end
local reply, count = {0, id, start.names}, 3
local offset = start.offset + entry_cost(start.names)
for _, entry in ipairs(call('XRANGE', stream, '(' .. id, entry_id(offset + ARGV[4], 0))) do
    if tonumber(string.match(entry[1], '%d+')) ~= offset then return {} end
    local names = entry[2][2]
    reply[count + 1], reply[count + 2], count = entry[1], names, count + 2
    offset = offset + entry_cost(names)
end
local following = entry_from(stream, offset)
if following and following.offset ~= offset then return {} end
if following then reply[1] = 1 end
return reply
