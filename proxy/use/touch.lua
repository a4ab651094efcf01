-- Moves the idle clocks of keys, unless a child process has stopped them; see reads.h.
-- ARGV: 1 to thin the keys out in that case or else 0, then the keys.
-- Returns the keys whose use is still to be shown.
--#include "upstream/prelude.lua"
--#include "pass/limits.h"
local thins, owed = ARGV[1] == '1', {}
local info = call('INFO', 'persistence')
local has_child = string.find(info, 'rdb_bgsave_in_progress:1', 1, true) or
    string.find(info, 'aof_rewrite_in_progress:1', 1, true) or
        string.find(info, 'module_fork_in_progress:1', 1, true)

if has_child then
    for i = 2, #ARGV do
        local idle = thins and redis.pcall('OBJECT', 'IDLETIME', ARGV[i])
        local is_idle = type(idle) == 'number' and (idle + 2) * 1000 >= THINNING_SLACK_MS
        if not thins or is_idle or type(idle) == 'table' then owed[#owed + 1] = ARGV[i] end
    end
    return owed
end

-- A Cluster takes one slot a command, and refuses a key that has moved on, which has a new clock where it is
-- now.
if type(redis.pcall('TOUCH', unpack(ARGV, 2))) == 'number' then return owed end
for i = 2, #ARGV do
    local reply = redis.pcall('TOUCH', ARGV[i])
    if type(reply) == 'table' and not string.find(reply.err, 'non local', 1, true) then return reply end
end
return owed
