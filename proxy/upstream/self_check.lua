#!lua flags=no-writes,allow-stale
--#include "base/health.h"
-- Returns, for each job, a phrase that names the commands it lacks, or ''. It runs none of them.
-- The flags let it run on a replica, with memory full and under CLIENT PAUSE WRITE. It needs no database.
-- It declares no key, like the scripts that stamp several slots or walk a node, and so is never redirected.
local key = ARGV[1]
local ALL = {HEALTH_STAMPING, HEALTH_SWEEPING, HEALTH_DISPATCH}

-- Each row: the jobs, the command's name, and a call of the right shape, since keys are checked too.
local needs = {
    -- Clients' connections open with HELLO and carry their stamps by EVAL.
    {{HEALTH_STAMPING}, 'HELLO'},
    {{HEALTH_STAMPING}, 'EVAL', '', 1, key},
    {{HEALTH_STAMPING}, 'HINCRBY', key, 'field', 0},
    {{HEALTH_SWEEPING, HEALTH_DISPATCH}, 'EVALSHA_RO', '', 1, key},
    {ALL, 'SCRIPT LOAD', ''},
    {ALL, 'TIME'},
    {ALL, 'HGET', key, 'field'},
    {ALL, 'HSET', key, 'field', ''},
    {ALL, 'HDEL', key, 'field'},
    {ALL, 'EXISTS', key},
    {{HEALTH_SWEEPING}, 'HSCAN', key, 0},
    {{HEALTH_SWEEPING}, 'UNLINK', key},
    {{HEALTH_SWEEPING}, 'TOUCH', key},
    {{HEALTH_DISPATCH}, 'ZADD', key, 0, 'member'},
    {{HEALTH_DISPATCH}, 'ZREM', key, 'member'},
    {{HEALTH_DISPATCH}, 'ZRANGE', key, 0, 0},
}

local function obstacle_to(need)
    local words = {}
    for word in string.gmatch(need[2], '%S+') do words[#words + 1] = word end
    for i = 3, #need do words[#words + 1] = need[i] end
    local answered, answer = pcall(redis.acl_check_cmd, unpack(words))
    if answered then return not answer and "forbids the proxy's user " .. need[2] end
    local message = type(answer) == 'table' and answer.err or tostring(answer)
    return string.find(message, 'Invalid command') and 'has no command ' .. need[2]
end

local obstacles = {}
for job = 1, HEALTH_JOB_COUNT do obstacles[job] = {} end
local function note(jobs, obstacle)
    for _, job in ipairs(obstacle and jobs or {}) do table.insert(obstacles[job + 1], obstacle) end
end

-- This script runs by EVALSHA, so only the key can be in the way of that.
if obstacle_to({ALL, 'EVALSHA', '', 1, key}) then
    note(ALL, "forbids the proxy's user the key " .. key)
else
    for _, need in ipairs(needs) do note(need[1], obstacle_to(need)) end
end
for job = 1, HEALTH_JOB_COUNT do obstacles[job] = table.concat(obstacles[job], ', ') end
return obstacles
