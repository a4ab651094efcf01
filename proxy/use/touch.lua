-- Moves the idle clocks of keys, unless a child process has stopped them; see reads.h.
-- ARGV: 1 to thin the keys out in that case or else 0, 1 in a Cluster, then the keys.
-- Returns the keys whose use is still to be shown.
--#include "upstream/prelude.lua"
--#include "pass/limits.h"
local thins, is_cluster, FIRST_KEY, owed = ARGV[1] == '1', ARGV[2] == '1', 3, {}

-- Where a script may not ask, the proxy's last look must do.
local function has_child()
    local info = redis.pcall('INFO', 'persistence')
    if type(info) ~= 'string' then return thins end
    for _, work in ipairs({'rdb_bgsave', 'aof_rewrite', 'module_fork'}) do
        if string.find(info, work .. '_in_progress:1', 1, true) then return true end
    end
end

if has_child() then
    for i = FIRST_KEY, #ARGV do
        local idle = thins and redis.pcall('OBJECT', 'IDLETIME', ARGV[i])
        local is_idle = type(idle) == 'number' and (idle + 2) * 1000 >= THINNING_SLACK_MS
        if not thins or is_idle or type(idle) == 'table' then owed[#owed + 1] = ARGV[i] end
    end
elseif not is_cluster then
    call('TOUCH', unpack(ARGV, FIRST_KEY))
else
    -- One key a command: after a call across slots, Valkey 9.1 fails every later script, those of clients
    -- too. A key that has moved on is refused, and has a new clock where it is now.
    for i = FIRST_KEY, #ARGV do
        local reply = redis.pcall('TOUCH', ARGV[i])
        if type(reply) == 'table' and not string.find(reply.err, 'non local', 1, true) then return reply end
    end
end
return owed
