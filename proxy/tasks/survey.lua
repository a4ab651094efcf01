-- Visits partitions on this server. ARGV: what to find out, the numbers of the databases in one word, and
-- then for each partition of a database its slot and its keys, in the order of context.lua.
--
-- Returns an error or '', and a row for each partition that is not empty: its database, its slot, and what
-- the function below gives. A partition that cannot be read, as when its slot has moved, holds up no other.
--#include "upstream/prelude.lua"
--#include "stamp/encoding.lua"
--#include "tasks/census.lua"
--#include "tasks/rounds.lua"
local ROW_SIZE = 8
local SIZE_SAMPLES = 500 -- enough to notice large payloads among many small ones
local now, now_us = read_clock()

local FUNCTIONS = {}

-- Its tasks, and the microseconds until it has work, if it ever has.
function FUNCTIONS.wake(slot, _, tasks, pending, delivered, _, watched)
    local wake = next_wake(pending, delivered, watched, slot, now)
    return call('HLEN', tasks), wake < math.huge and wake * 1000 - now_us
end

-- The same; whether a key has a TTL; whether it needs a recount; and in a Cluster the bytes of its tasks.
function FUNCTIONS.check(slot, ...)
    local queues, tasks, pending, delivered, dead = ...
    local count, delay = FUNCTIONS.wake(slot, ...)
    local expires = false
    for _, key in ipairs({...}) do expires = expires or call('PEXPIRETIME', key) >= 0 end
    local readable, counts = pcall(cmsgpack.unpack, call('HGET', queues, OWN_PREFIX .. 'census') or '')
    counts = readable and type(counts) == 'table' and counts or {0, 0, 0, 0, 0, 0, 0}
    return count, delay, expires, not counts_add_up(counts, pending, delivered, dead),
        in_cluster(tasks) and call('MEMORY', 'USAGE', tasks, 'SAMPLES', SIZE_SAMPLES)
end

-- How many of its tasks are pending, overdue, unacknowledged and dead.
function FUNCTIONS.count(_, _, _, pending, delivered, dead)
    return call('ZCARD', pending), call('ZCOUNT', pending, '-inf', now), call('ZCARD', delivered),
        call('ZCARD', dead)
end

local failure, rows = '', {}

local function attempt(step, ...)
    local done, problem = pcall(step, ...)
    if not done then failure = problem.err or problem end
end

local function visit_partition(db, slot, ...)
    if call('EXISTS', ...) > 0 then rows[#rows + 1] = {db, slot, FUNCTIONS[ARGV[1]](slot, ...)} end
end

local function visit_database(db)
    if db ~= 0 then call('SELECT', db) end -- they come in rising order
    for at = 3, #ARGV, ROW_SIZE do
        attempt(visit_partition, db, tonumber(ARGV[at]), unpack(ARGV, at + 1, at + ROW_SIZE - 1))
    end
end

for db in ARGV[2]:gmatch('%d+') do attempt(visit_database, tonumber(db)) end
return {failure, rows}
