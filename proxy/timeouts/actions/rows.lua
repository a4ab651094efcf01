-- The frame of an action on tasks named by id; see operation.h. Each row of ARGV is an id, the client's user
-- (empty for the proxy's own), the target that this user's rights were checked for, and the action's own
-- words.
--#include "timeouts/store/tasks.lua"
local ROW_HEAD = 3
local UNCHECKED = {
    err = 'NOPERM the task was set in another queue after permissions were checked; try again',
}

-- Rights are asked of Redis beforehand, and the task may have been set anew since. That is harmless if it is
-- in the same queue, or if this very user set it, as an earlier command of the same transaction does.
local function is_checked(task, row)
    local user = ARGV[row + 1]
    return user == '' or not task.state or task.plan.target == ARGV[row + 2] or task.plan.owner == user
end

-- Returns the rows' tasks, and where in ARGV each row starts.
local function load_rows(first, own_words)
    local ids, rows = {}, {}
    for row = first, #ARGV, ROW_HEAD + own_words do
        ids[#rows + 1], rows[#rows + 1] = ARGV[row], row
    end
    return load_tasks(ids), rows
end

-- Calls act(task, index of its own words) for each row. Returns the microseconds until the dispatcher is
-- needed, and then each row's result.
local function run_rows(act, tasks, rows)
    local reply = {0}
    for i, task in ipairs(tasks) do
        reply[i + 1] = is_checked(task, rows[i]) and act(task, rows[i] + ROW_HEAD) or UNCHECKED
    end
    write_tasks()
    reply[1] = earliest_wake * 1000 - now_us
    return reply
end
