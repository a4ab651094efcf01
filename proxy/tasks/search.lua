-- One step of a search through a partition's tasks. ARGV: HSCAN's cursor, how many tasks to examine, a
-- pattern for the id, and packed: a queue and a state, which may be nil, and whether descriptions are wanted.
-- Returns the next cursor, about how many it examined, and the matches as list.lua returns them.
--#include "tasks/describe.lua"
-- HSCAN returns payloads, which may be large, so it is asked for a few at a time.
local PAGE_TASKS, STEP_BYTES = 16, 1024 * 1024
local cursor, budget, pattern = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local queue, state, described = cmsgpack.unpack(ARGV[4])

local matches, examined, bytes = {}, 0, 0
if call('EXISTS', INDEX[state] or TASKS) == 0 then return {'0', examined, matches} end
repeat
    local count = math.min(PAGE_TASKS, budget - examined)
    local page = call('HSCAN', TASKS, cursor, 'MATCH', pattern, 'COUNT', count)
    local fields = page[2]
    for i = 1, #fields, 2 do
        local readable, task = pcall(decode, fields[i], fields[i + 1])
        if readable and (not state or task.state == state) and (not queue or task.plan.queue == queue) then
            matches[#matches + 1] = {0, task.id, task.plan.target, described and describe(task) or {}}
        end
        bytes = bytes + #fields[i] + #fields[i + 1]
    end
    cursor, examined = page[1], examined + count
until cursor == '0' or examined >= budget or bytes > STEP_BYTES
return {cursor, examined, matches}
