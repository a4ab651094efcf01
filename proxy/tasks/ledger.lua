-- LEDGER is a sorted set that is ordered by name. An entry is a prefix and MessagePack values, of which the
-- first is a serial, so the entries under one prefix come oldest first.
--   'w' target, then pushed ...      a copy that may still wait in its queue, which is then in WATCHED
--   'l', then ticket                 a task lease: the task is on its way to another slot of a Cluster
--   'r' partition, then ticket ...   a receipt; see cluster_push.lua
--#include "tasks/context.lua"
-- luacheck: push ignore 211
local LEASES = 'l'

local function waiting_prefix(target)
    return struct.pack('>c1I4c0', 'w', #target, target)
end

-- The entry that a task needs now, if any.
local function ledger_entry(task)
    if task.ticket then return LEASES .. cmsgpack.pack(task.ticket) end
    if not task.place then return nil end
    local plan = task.plan
    plan.waiting_prefix = plan.waiting_prefix or waiting_prefix(plan.target)
    return plan.waiting_prefix .. cmsgpack.pack(task.pushed, task.id, task.place, plan.retry)
end

local function ledger_entries(prefix, limit)
    return call('ZRANGE', LEDGER, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit)
end

local function entry_values(entry, prefix)
    return cmsgpack.unpack(entry:sub(#prefix + 1))
end
-- luacheck: pop
