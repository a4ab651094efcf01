-- The target of each task in ARGV, or an empty string, in the form of run_rows's reply.
--#include "timeouts/store.lua"
local reply = {NEVER * 1000 - now_us}
for i, id in ipairs(ARGV) do
    local task = load_task(id)
    reply[i + 1] = task and task.target or ''
end
return reply
