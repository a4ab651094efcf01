#!lua flags=no-writes,allow-stale
--#include "base/health.h"
-- Returns, for each job, a phrase that names the commands it lacks, or ''. After those come all the rights of
-- the manual's ACL that the proxy's user lacks, as ACL SETUSER spells them. It runs none of the commands.
-- The flags let it run on a replica, with memory full and under CLIENT PAUSE WRITE. It needs no database.
-- It declares no key, like the scripts that stamp several slots or walk a node, and so is never redirected.
local key, is_cluster = ARGV[1], ARGV[2] == '1'
local ALL = {HEALTH_STAMPING, HEALTH_SWEEPING, HEALTH_DISPATCH}
local STAMPING, SWEEPING, DISPATCH = {HEALTH_STAMPING}, {HEALTH_SWEEPING}, {HEALTH_DISPATCH}
-- Only some feature fails without these, and says so. Managed services remove several of them.
local NO_JOB = {}

local findings, rights = {}, {}
for job = 1, HEALTH_JOB_COUNT do findings[job] = {} end

local function note(jobs, obstacle)
    for _, job in ipairs(jobs) do table.insert(findings[job + 1], obstacle) end
end

local function judge(jobs, name, answered, answer)
    if answered and not answer then
        note(jobs, "forbids the proxy's user " .. name)
        rights[#rights + 1] = '+' .. string.gsub(string.lower(name), ' ', '|')
    elseif not answered then
        local message = type(answer) == 'table' and answer.err or tostring(answer)
        if string.find(message, 'Invalid command') then note(jobs, 'has no command ' .. name) end
    end
end

-- These take a call of the right shape, since keys are checked too.
local function need(jobs, name, ...)
    judge(jobs, name, pcall(redis.acl_check_cmd, name, ...))
end

local function need_subcommand(jobs, name, subcommand, ...)
    judge(jobs, name .. ' ' .. subcommand, pcall(redis.acl_check_cmd, name, subcommand, ...))
end

local function check_stamps()
    -- Clients' connections open with HELLO and carry their stamps by EVAL.
    need(STAMPING, 'HELLO')
    need(STAMPING, 'EVAL', '', 1, key)
    need(STAMPING, 'HINCRBY', key, 'field', 0)
    need({HEALTH_SWEEPING, HEALTH_DISPATCH}, 'EVALSHA_RO', '', 1, key)
    need_subcommand(ALL, 'SCRIPT', 'LOAD', '')
    need(ALL, 'TIME')
    need(ALL, 'HGET', key, 'field')
    need(ALL, 'HMGET', key, 'field')
    need(ALL, 'HSET', key, 'field', '')
    need(ALL, 'HDEL', key, 'field')
    need(ALL, 'HLEN', key)
    need(ALL, 'EXISTS', key)
end

local function check_sweeps()
    need(SWEEPING, 'SCAN', 0)
    need(SWEEPING, 'HSCAN', key, 0)
    need(SWEEPING, 'TYPE', key)
    need(SWEEPING, 'UNLINK', key)
    need(SWEEPING, 'TOUCH', key)
    need_subcommand(NO_JOB, 'OBJECT', 'IDLETIME', key)
    need_subcommand(NO_JOB, 'OBJECT', 'REFCOUNT', key)
    need_subcommand(NO_JOB, 'MEMORY', 'USAGE', key)
    need(NO_JOB, 'HRANDFIELD', key)
    need(NO_JOB, 'SRANDMEMBER', key)
    need(NO_JOB, 'GETRANGE', key, 0, 0)
    need(NO_JOB, 'PEXPIRETIME', key)
    need(NO_JOB, 'DUMP', key)
    need(NO_JOB, 'RESTORE', key, 0, '')
end

local function check_tasks()
    need(DISPATCH, 'ZADD', key, 0, 'member')
    need(DISPATCH, 'ZREM', key, 'member')
    need(DISPATCH, 'ZRANGE', key, 0, 0)
    need(NO_JOB, 'ZCARD', key)
    need(NO_JOB, 'ZCOUNT', key, 0, 0)
    need(NO_JOB, 'ZRANK', key, 'member')
    need(NO_JOB, 'ZSCORE', key, 'member')
    need(NO_JOB, 'ZREMRANGEBYLEX', key, '-', '+')
    need(NO_JOB, 'PERSIST', key)
    need(NO_JOB, 'LPUSH', key, '')
    need(NO_JOB, 'RPUSH', key, '')
    need(NO_JOB, 'LPOP', key)
    need(NO_JOB, 'RPOP', key)
    need(NO_JOB, 'LLEN', key)
    need(NO_JOB, 'LRANGE', key, 0, 0)
    need(NO_JOB, 'XADD', key, '*', 'field', '')
    need(NO_JOB, 'XRANGE', key, '-', '+')
    need(NO_JOB, 'XREAD', 'STREAMS', key, 0)
    need_subcommand(NO_JOB, 'XINFO', 'GROUPS', key)
end

local function check_relay()
    need_subcommand(NO_JOB, 'COMMAND', 'INFO')
    need_subcommand(NO_JOB, 'CONFIG', 'GET', '')
    need_subcommand(NO_JOB, 'ACL', 'DRYRUN', '', '')
    need_subcommand(NO_JOB, 'CLIENT', 'LIST')
    need_subcommand(NO_JOB, 'CLIENT', 'TRACKING', 'ON')
    need_subcommand(NO_JOB, 'CLIENT', 'UNBLOCK', 0)
    need_subcommand(NO_JOB, 'CLIENT', 'NO-TOUCH', 'ON')
    need(NO_JOB, 'SELECT', 0)
    need(NO_JOB, 'DBSIZE')
    need(NO_JOB, 'RANDOMKEY')
    need(NO_JOB, 'WAIT', 0, 0)
    need(NO_JOB, 'WAITAOF', 0, 0, 0)
    if not is_cluster then return end
    need_subcommand(NO_JOB, 'CLUSTER', 'SLOTS')
    need_subcommand(NO_JOB, 'CLUSTER', 'NODES')
    need(NO_JOB, 'ASKING')
    need(NO_JOB, 'READONLY')
end

-- This script runs by EVALSHA, so only the key can be in the way of that.
local answered, may_use_key = pcall(redis.acl_check_cmd, 'EVALSHA', '', 1, key)
if answered and not may_use_key then
    note(ALL, "forbids the proxy's user the key " .. key)
    rights[1] = '~*'
else
    check_stamps()
    check_sweeps()
    check_tasks()
    check_relay()
end
for job = 1, HEALTH_JOB_COUNT do findings[job] = table.concat(findings[job], ', ') end
findings[HEALTH_JOB_COUNT + 1] = table.concat(rights, ' ')
return findings
