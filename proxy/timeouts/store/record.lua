-- A task as a table, and as the run of MessagePack values that TASKS holds for it.
-- Besides id, state, deadline, plan and payload, it has these of its current firing:
--   since    when it became due, if that was after its deadline
--   attempt  the number of its last delivery
--   firing   its serial
--   pushed   the serial of its last delivery
--   place    where that copy was put, until it is known to have left
--   tick     the deadline of the next firing
--   ticket   the serial of a delivery under way in a Cluster
--   reason   why it is dead
--#include "timeouts/store/ledger.lua"
--#include "timeouts/store/plan.lua"
local INDEX = {pending = PENDING, delivered = DELIVERED, dead = DEAD}

local function encode(task)
    if not task.firing and not task.since then
        return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload)
    end
    return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload, task.since, task.attempt,
        task.firing, task.pushed, task.place, task.tick, task.ticket, task.reason)
end

-- `index` and `entry` say where the task is filed in Redis, whatever becomes of it in memory.
local function decode(id, record)
    local state, deadline, plan, payload, since, attempt, firing, pushed, place, tick, ticket, reason =
        cmsgpack.unpack(record)
    assert(INDEX[state] and type(deadline) == 'number')
    local task = {
        id = id, state = state, deadline = deadline, plan = plan_of(plan), payload = payload, since = since,
        attempt = attempt, firing = firing, pushed = pushed, place = place, tick = tick, ticket = ticket,
        reason = reason, index = INDEX[state],
    }
    task.entry = ledger_entry(task)
    return task
end
