-- Visits every partition on this server, in each database that has keys. ARGV has a row for each partition of
-- a database: its slot and the names of its sorted sets.
--#include "upstream/prelude.lua"
--#include "stamp/format.lua"

-- Calls visit(db, slot, sets). Returns how many partitions could not be read, as when their slot has moved.
local function survey(visit)
    local unread = 0
    for db in call('INFO', 'keyspace'):gmatch('\ndb(%d+):') do
        if db ~= '0' then call('SELECT', db) end
        for row = 1, #ARGV, 5 do
            local sets = {pending = ARGV[row + 1], delivered = ARGV[row + 2], dead = ARGV[row + 3],
                watched = ARGV[row + 4]}
            if not pcall(visit, tonumber(db), tonumber(ARGV[row]), sets) then unread = unread + 1 end
        end
    end
    return unread
end
