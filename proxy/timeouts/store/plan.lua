-- A plan is all that TIMEOUT SET says of a task but its id, deadline and payload. schedule.c writes it as
-- text, and it is stored so. Most tasks share theirs with many others, so a script reads each plan once.
--#include "timeouts/store/context.lua"
local plans = {}

local function unless_zero(text)
    return text ~= '0' and tonumber(text) or nil
end

local function read_plan(text)
    local form, every, retry, backoff, attempts, owner_size, names =
        text:match('^(%a) (%d+) (%d+) (%S+) (%d+) (%d+) (.*)')
    local target = names:sub(owner_size + 1)
    return {
        text = text, raw = form == 'R', has_payload = form ~= 'N',
        every = unless_zero(every), retry = unless_zero(retry),
        backoff = tonumber(backoff), attempts = tonumber(attempts),
        owner = names:sub(1, owner_size), -- the user who set it, as rows.lua gets it
        target = target, queue = queue_of(target),
    }
end

local function plan_of(text)
    plans[text] = plans[text] or read_plan(text)
    return plans[text]
end
