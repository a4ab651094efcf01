-- What every script on tasks starts with: the keys that partition_call declares, and Redis's clock.
--#include "upstream/prelude.lua"
--#include "stamp/encoding.lua"
-- luacheck: push ignore 211
local QUEUES, TASKS, PENDING, DELIVERED, DEAD, WATCHED, LEDGER = unpack(KEYS)
local CLUSTER = in_cluster(QUEUES)
local NEVER = 1e15
local now, now_us = read_clock()

-- A number that rises within a script and from one script to the next: each use takes over a microsecond.
local last_serial = now_us
local function next_serial()
    last_serial = last_serial + 1
    return last_serial
end

-- Rounded up, so that a delay is never cut short by the fraction of the present millisecond.
local function after(delay)
    return math.ceil(now_us / 1000) + math.ceil(delay)
end

local function append(list, word, other)
    local size = #list
    list[size + 1], list[size + 2] = word, other
end

-- A target is a queue's key behind a letter for its type; see target.h.
local function queue_of(target) return target:sub(2) end
local function is_stream(target) return target:sub(1, 1) == 's' end
local function pushes_right(target) return target:sub(1, 1) == 'r' end
-- luacheck: pop
