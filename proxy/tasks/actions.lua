-- Every command on tasks named by id. They share one script so that, when Redis has forgotten it, none of
-- them overtakes an earlier one. ARGV is the name of an action, and then its rows.
--#include "tasks/capture.lua"
--#include "tasks/changes.lua"
--#include "tasks/restore.lua"
--#include "tasks/describe.lua"
local function get(task)
    return task.state and describe(task) or 0
end

local function peek(task)
    return task.state and task.plan.target or ''
end

local action = ARGV[1]
if action == 'capture' then return capture() end
if CHANGES[action] then return run_change(action) end
return run_rows(({set = schedule, restore = restore, get = get, peek = peek})[action], load_rows(2))
