-- What every script on tasks starts with: the keys that partition_call declares, and Redis's clock.
--#include "upstream/prelude.lua"
--#include "stamp/encoding.lua"
--#include "tasks/store.h"
--#include "tasks/stored.h"
-- luacheck: push ignore 211
local QUEUES, TASKS, PENDING, DELIVERED, DEAD, WATCHED, LEDGER = unpack(KEYS)
local CLUSTER = in_cluster(QUEUES)
local NEVER = 1e15
local MOST_WORDS = 1000 -- unpack fails near 8,000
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

local function append(words, word, other)
    local size = #words
    words[size + 1], words[size + 2] = word, other
end

local function call_with_all(command, key, words)
    for first = 1, #words, MOST_WORDS do
        call(command, key, unpack(words, first, math.min(first + MOST_WORDS - 1, #words)))
    end
end

-- A target is a queue's key behind a letter for its type; see store.h.
local function queue_of(target) return target:sub(2) end
local function is_stream(target) return target:sub(1, 1) == 's' end
local function pushes_right(target) return target:sub(1, 1) == 'r' end

-- A token is the serial of a firing and that of one of its deliveries. pack_token in store.c reads it.
local function token_of(task, pushed)
    return string.format('%d-%d', task.firing, pushed)
end
-- luacheck: pop
