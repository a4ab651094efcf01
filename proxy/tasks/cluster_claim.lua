-- In a Cluster a queue is out of its tasks' reach, so each step of a dispatch is a script. This first one
-- gives each due task a numbered ticket, and a second for its push to be recorded; after that the same ticket
-- goes out again. The proxy takes each delivery to cluster_push.lua, and its result to cluster_settle.lua.
--#include "tasks/claim.lua"

-- Tickets must rise even if the slot moves to a node whose clock is behind, so the last one is stored.
local function next_ticket()
    return take_numbers(QUEUES, 1, now_us)
end

-- No open ticket is below this, nor any that is yet to be given out.
local function find_floor()
    local oldest = ledger_entries(TICKETS, 1)[1]
    return math.min(oldest and entry_values(oldest, TICKETS) or math.huge, next_ticket())
end

-- A partition remembers the queues that it has delivered to, so that TIMEOUT QUEUES finds them when their
-- tasks are gone. For each new one, up to three old ones get a delivery that only asks if they still exist.
local function remember_queue(name)
    local summary = load_queue(name).summary
    for _, field in ipairs(summary[SENT_AT] == 0 and call('HRANDFIELD', QUEUES, 3) or {}) do
        local other = queue_in(field)
        if other and other.summary[SENT_AT] ~= 0 and not has_counts(other.summary) then
            delivery_for('l' .. other.name).sent_at = other.summary[SENT_AT]
        end
    end
    summary[SENT_AT] = now_us
end

local addressed, floor = {}, nil
for i, delivery in ipairs(claim()) do
    if delivery.tasks[1] then remember_queue(queue_of(delivery.target)) end
    for _, task in ipairs(delivery.tasks) do
        floor = floor or find_floor()
        task.firing = task.firing or next_serial()
        task.ticket, task.place = task.ticket or next_ticket(), nil
        save_task(task, after(TICKET_MS))
    end
    delivery.partition, delivery.floor = SLOT, floor
    addressed[i] = {queue_of(delivery.target), cmsgpack.pack(delivery)}
end
return report_claim(addressed)
