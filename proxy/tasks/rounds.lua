-- When to poll the queues in which copies wait, to see whether they have left.
--
-- A queue poll that finds no change must write nothing, so the time of the next one is not stored. A queue's
-- score in WATCHED is an interval of 20 ms times a power of two, and the queue is polled whenever Redis's
-- clock passes a multiple of it. The queues that are due together are then the first of the set; polling them
-- is a round. A score from FIRST_TIME up is instead a Unix time for one extra poll, or under the
-- letter 'p' for delivering what was parked while the queue was paused.
--#include "tasks/store.h"
-- luacheck: push ignore 211
local SHORTEST_INTERVAL, LONGEST_INTERVAL, FIRST_TIME = 20, 640, 1e9

-- A retry is late by at most one interval: a tenth of its delay, within limits.
local function interval_for(retry)
    local interval = LONGEST_INTERVAL
    while interval > SHORTEST_INTERVAL and interval > retry / 10 do interval = interval / 2 end
    return interval
end

-- Intervals stretch to keep queue polls to a thousand a second, which the partitions of a Cluster share.
local function least_interval(watched)
    local polls = call('ZCARD', watched) * (in_cluster(watched) and CLUSTER_PARTITIONS or 1)
    local interval = SHORTEST_INTERVAL
    while interval < polls do interval = interval * 2 end
    return interval
end

-- The first multiple of an interval after a time. It is shifted by the slot, to spread a Cluster's rounds.
local function next_multiple(time, interval, slot)
    return time + interval - (time + math.floor(slot / 25)) % interval
end

local function first_score(key, from)
    return tonumber(call('ZRANGE', key, from, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2])
end

-- When the dispatcher is next needed in a partition whose last round began at `since`; math.huge for never.
local function next_wake(pending, delivered, watched, slot, since)
    local wake = math.min(first_score(pending, 0) or math.huge, first_score(delivered, 0) or math.huge)
    local first = first_score(watched, 0)
    if first and first < FIRST_TIME then
        wake = math.min(wake, next_multiple(since, math.max(first, least_interval(watched)), slot))
        first = first_score(watched, FIRST_TIME)
    end
    return math.min(wake, first or math.huge)
end
-- luacheck: pop
