-- Visits every partition on this server, in each database that has keys. ARGV is the reply to INFO keyspace,
-- which some managed servers forbid a script to ask for, and then a row for each partition of a database: its
-- slot and its keys, in the order of context.lua.
--#include "upstream/prelude.lua"
--#include "stamp/encoding.lua"
local ROW_SIZE = 8

local function visit_database(db, visit)
    if db ~= '0' then call('SELECT', db) end
    local failure
    for row = 2, #ARGV, ROW_SIZE do
        local keys = {tasks = ARGV[row + 2], pending = ARGV[row + 3], delivered = ARGV[row + 4],
            dead = ARGV[row + 5], watched = ARGV[row + 6], queues = ARGV[row + 1], ledger = ARGV[row + 7]}
        local read, problem = pcall(visit, tonumber(db), tonumber(ARGV[row]), keys)
        if not read then failure = problem end
    end
    if failure then error(failure, 0) end
end

-- Calls visit(db, slot, keys). A partition that cannot be read, as when its slot has moved, holds up no
-- other. Returns the last such error, or an empty text.
local function survey(visit)
    local failure = ''
    for db in ARGV[1]:gmatch('\ndb(%d+):') do
        local read, problem = pcall(visit_database, db, visit)
        if not read then failure = problem.err or problem end
    end
    return failure
end
