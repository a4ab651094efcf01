-- LEDGER is a sorted set that is ordered by name. An entry is a prefix and MessagePack values, of which the
-- first is a serial or a time, so the entries under one prefix come oldest first.
--   'w' target, then pushed ...      a copy that may still wait in its queue, which is then in WATCHED
--   'p' queue, then deadline, id     a task that came due while its queue was paused
--   'l', then ticket                 a task that is on its way to another slot of a Cluster
--   'r' partition, then ticket ...   a receipt; see cluster_push.lua
--#include "tasks/context.lua"
-- luacheck: push ignore 211
local function ledger_prefix(letter, name)
    return struct.pack('>c1I4c0', letter, #name, name)
end

local function ledger_entries(prefix, limit)
    return call('ZRANGE', LEDGER, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit)
end

local function entry_values(entry, prefix)
    return cmsgpack.unpack(entry:sub(#prefix + 1))
end
-- luacheck: pop
