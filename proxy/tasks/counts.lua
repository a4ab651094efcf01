-- Returns how many tasks on this server are pending, overdue, unacknowledged and dead.
--#include "tasks/survey.lua"
local now = read_clock()
local pending, overdue, delivered, dead = 0, 0, 0, 0
survey(function(_, _, keys)
    pending = pending + call('ZCARD', keys.pending)
    overdue = overdue + call('ZCOUNT', keys.pending, '-inf', now)
    delivered = delivered + call('ZCARD', keys.delivered)
    dead = dead + call('ZCARD', keys.dead)
end)
return {pending, overdue, delivered, dead}
