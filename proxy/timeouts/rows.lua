-- The frame of an action on tasks named by id; see operation.h. Each row of ARGV is an id, the client's user
-- (empty for the proxy's own), the target that this user's rights were checked for, and the action's own
-- words.
--#include "timeouts/store.lua"
-- luacheck: push ignore 211
local ROW_HEAD = 3
local UNCHECKED = {err = 'NOPERM the task was set in another queue after permissions were checked; try again'}

-- Rights are asked of Redis beforehand, and the task may have been set anew since. That is harmless if it is
-- in the same queue, or if this very user set it, as an earlier command of the same transaction does.
local function is_checked(task, row)
    local user = ARGV[row + 1]
    return not task or user == '' or task.target == ARGV[row + 2] or task.owner == user
end

-- Calls act(task or nil, id, index of its own words) for each row. Returns the microseconds until the
-- dispatcher is needed, and then each row's result.
local function run_rows(own_words, act, first)
    local reply = {0}
    for row = first or 1, #ARGV, ROW_HEAD + own_words do
        local task = load_task(ARGV[row])
        reply[#reply + 1] = is_checked(task, row) and act(task, ARGV[row], row + ROW_HEAD) or UNCHECKED
    end
    write_queues()
    reply[1] = earliest_wake * 1000 - now_us
    return reply
end
-- luacheck: pop
