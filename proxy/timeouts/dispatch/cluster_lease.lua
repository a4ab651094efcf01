-- In a Cluster a queue is out of its tasks' reach, so each step of a dispatch is a script. This first one
-- gives each due task a ticket. The proxy takes each errand to cluster_push.lua, and its result to
-- cluster_close.lua. ARGV: the partition's slot.
--#include "timeouts/dispatch/claim.lua"

-- If the errand is not closed by then, the same tickets go out again.
local LEASE = 1000

-- Tickets must rise even if the slot moves to a node whose clock is behind, so the last one is stored.
local function next_ticket()
    return take_numbers(QUEUES, 1, now_us)
end

-- No open ticket is below this, nor any that is yet to be given out.
local function find_floor()
    local oldest = ledger_entries(LEASES, 1)[1]
    return math.min(oldest and entry_values(oldest, LEASES) or math.huge, next_ticket())
end

local addressed, floor = {}, nil
for i, errand in ipairs(claim()) do
    for _, task in ipairs(errand.tasks) do
        floor = floor or find_floor()
        task.ticket, task.place = task.ticket or next_ticket(), nil
        save_task(task, after(LEASE))
    end
    errand.partition, errand.floor = tonumber(ARGV[1]), floor
    addressed[i] = {queue_of(errand.target), cmsgpack.pack(errand)}
end
return report(addressed)
