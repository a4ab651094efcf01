-- Returns how many tasks on this server are pending, overdue, unacknowledged and dead.
--#include "timeouts/store/survey.lua"
local now = read_clock()
local pending, overdue, delivered, dead = 0, 0, 0, 0
survey(function(_, _, sets)
    pending = pending + call('ZCARD', sets.pending)
    overdue = overdue + call('ZCOUNT', sets.pending, '-inf', now)
    delivered = delivered + call('ZCARD', sets.delivered)
    dead = dead + call('ZCARD', sets.dead)
end)
return {pending, overdue, delivered, dead}
