-- One page of TIMEOUT LIST, for one partition. ARGV: the state, the most tasks to return, how many to skip,
-- and for a later page the score and id that the last one ended with. Returns {score, id, target,
-- description} for each task; an empty page is the last.
--#include "tasks/describe.lua"
local PAGE_BYTES = 256 * 1024
local index, limit, start, last_score, last_id = INDEX[ARGV[1]], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

if last_id and tonumber(call('ZSCORE', index, last_id)) == tonumber(last_score) then
    start = call('ZRANK', index, last_id) + 1
elseif last_id then
    start = call('ZCOUNT', index, '-inf', '(' .. last_score)
end

local page, bytes = {}, 0
local found = call('ZRANGE', index, start, start + limit - 1, 'WITHSCORES')
for i = 1, #found, 2 do
    local task = load_tasks({found[i]})[1]
    if task.state then
        page[#page + 1] = {tonumber(found[i + 1]), task.id, task.plan.target, describe(task)}
        bytes = bytes + #(task.payload or '')
        if bytes > PAGE_BYTES then break end
    end
end
return page
