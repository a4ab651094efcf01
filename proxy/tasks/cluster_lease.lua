-- In a Cluster a queue is out of its tasks' reach, so each step of a dispatch is a script. This first one
-- takes a task lease on each due task: it gives the task a numbered ticket, and a second for its push to be
-- recorded. The proxy takes each delivery to cluster_push.lua, and its result to cluster_settle.lua.
--#include "tasks/claim.lua"

-- If the delivery is not settled by then, the same tickets go out again.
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
for i, delivery in ipairs(claim()) do
    for _, task in ipairs(delivery.tasks) do
        floor = floor or find_floor()
        task.firing = task.firing or next_serial()
        task.ticket, task.place = task.ticket or next_ticket(), nil
        save_task(task, after(LEASE))
    end
    delivery.partition, delivery.floor = SLOT, floor
    addressed[i] = {queue_of(delivery.target), cmsgpack.pack(delivery)}
end
return report_claim(addressed)
