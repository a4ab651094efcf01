-- A plan is all that TIMEOUT SET says of a task but its id, deadline and payload. schedule.c packs it, and it
-- is stored so. Most tasks share theirs with many others, so a script unpacks each plan once.
--#include "tasks/context.lua"
local plans = {}

local function unpack_plan(packed)
    local target, owner, raw, every, retry, attempts, backoff, max_delay, jitter, no_overlap, cron, zone =
        cmsgpack.unpack(packed)
    assert((not every or every > 0) and (not retry or retry > 0 and attempts > 0))
    return {
        packed = packed, target = target, queue = queue_of(target), raw = raw, every = every,
        retry = retry, attempts = attempts, backoff = backoff or 1, max_delay = max_delay, jitter = jitter,
        no_overlap = no_overlap, cron = cron, zone = zone, repeats = every or cron,
        right = pushes_right(target),
        owner = owner, -- the user who set it, as rows.lua gets it
    }
end

local function plan_of(packed)
    local plan = plans[packed]
    if not plan then
        plan = unpack_plan(packed)
        plans[packed] = plan
    end
    return plan
end
