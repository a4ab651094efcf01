-- A task as a table, and as the run of MessagePack values that TASKS holds for it. Values are only ever added
-- at the end, where an older proxy ignores them. Besides id, state, deadline, plan and payload, a task has:
--   since         when it became due, if that was after its deadline
--   reason        its last failure
--   failed_ticks  how many firings of a repeating task have failed
--   guessed       whether the deadline of a CRON task has yet to be worked out by Redis's clock
-- And of its current firing:
--   attempt       the number of its last delivery
--   firing        its serial
--   pushed        the serial of its last delivery
--   place         where that copy was put, until it is known to have left
--   tick          the deadline of the next firing
--   ticket        the serial of its task lease, while a delivery is under way in a Cluster
--   retry_at      with NOOVERLAP, when the next attempt is due, since the task may wake earlier for a tick
--   explained     whether a worker gave the reason
--#include "tasks/ledger.lua"
--#include "tasks/plan.lua"
local INDEX = {pending = PENDING, delivered = DELIVERED, dead = DEAD}

local function encode(task)
    if task.reason or task.tick or task.ticket or task.guessed or task.failed_ticks then
        return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload, task.since,
            task.attempt, task.firing, task.pushed, task.place, task.tick, task.ticket, task.reason,
            task.failed_ticks, task.guessed, task.retry_at, task.explained)
    elseif task.firing or task.since then
        return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload, task.since,
            task.attempt, task.firing, task.pushed, task.place)
    end
    return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload)
end

-- `index` and `entry` say where the task is filed in Redis, whatever becomes of it in memory.
local function decode(id, record)
    local state, deadline, plan, payload, since, attempt, firing, pushed, place, tick, ticket, reason,
        failed_ticks, guessed, retry_at, explained = cmsgpack.unpack(record)
    assert(INDEX[state] and type(deadline) == 'number' and type(payload or '') == 'string')
    local task = {
        id = id, state = state, deadline = deadline, plan = plan_of(plan), payload = payload, since = since,
        attempt = attempt, firing = firing, pushed = pushed, place = place, tick = tick, ticket = ticket,
        reason = reason, index = INDEX[state],
    }
    if failed_ticks or guessed or retry_at or explained then
        task.failed_ticks, task.guessed = failed_ticks, guessed
        task.retry_at, task.explained = retry_at, explained
    end
    task.entry = ledger_entry(task)
    return task
end
