-- Counts stamps; see census.c. ARGV: a cursor and a pattern by which to find the hashes, or '' and their
-- names.
-- Returns the next cursor, and the fields of enum census_field for each hash that holds anything.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local cursor, names, found = table.remove(ARGV, 1), ARGV, {}
if cursor ~= '' then cursor, names = unpack(call('SCAN', cursor, 'MATCH', ARGV[1], 'COUNT', 500)) end

local function count(name)
    if call('EXISTS', name) == 0 then return end
    local stamps, loose, layout = count_stamps(name)
    if (stamps == 0 and not layout) or not serves(name) then return end
    -- Some hosted servers have no MEMORY command.
    local bytes = tonumber(redis.pcall('MEMORY', 'USAGE', name, 'SAMPLES', in_cluster(name) and 10 or 200))
    layout = layout or {entries = 0, salt = ''}
    bytes = bytes or loose * LOOSE_STAMP_BYTES + layout.entries * PACKED_STAMP_BYTES
    found[#found + 1] = {name, stamps, loose, layout.entries, bytes, layout.salt}
end

for _, name in ipairs(names) do
    -- Redis refuses a hash whose slot is leaving, and the next census finds it on its new node.
    if in_cluster(name) then pcall(count, name) else count(name) end
end
return {cursor, found}
