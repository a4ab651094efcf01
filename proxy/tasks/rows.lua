-- The frame of an action on tasks named by id; see operation.h. A row is two words of ARGV: an id, and a run
-- of MessagePack values. Those are the client's user (nil if it is trusted), the target that this user's
-- rights were checked for, and then the action's own.
--#include "tasks/life.lua"
local UNCHECKED = {
    err = 'NOPERM the task was set in another queue after permissions were checked; try again',
}

-- Rights are asked of Redis beforehand, and the task may have been set anew since. That is harmless if it is
-- in the same queue, or if this very user set it, as an earlier command of the same transaction does.
local function is_checked(task, user, checked)
    return not user or not task.state or task.plan.target == checked or task.plan.owner == user
end

-- Returns the task and the packed values of each row, from this index of ARGV on.
local function load_rows(first)
    local ids, values = {}, {}
    for i = 1, (#ARGV - first + 1) / 2 do
        ids[i], values[i] = ARGV[first + 2 * i - 2], ARGV[first + 2 * i - 1]
    end
    return load_tasks(ids), values
end

local function run_row(act, task, user, checked, ...)
    return is_checked(task, user, checked) and act(task, ...) or UNCHECKED
end

-- Calls act(task, its own values...) for each row. Returns the news for the dispatcher, and then each row's
-- result.
local function run_rows(act, tasks, values)
    local reply = {0}
    for i = 1, #tasks do reply[i + 1] = run_row(act, tasks[i], cmsgpack.unpack(values[i])) end
    write_tasks()
    reply[1] = news(earliest_wake, now_us)
    return reply
end
