-- Dispatches what is due in a database of one server. All three steps happen here, atomically.
--#include "tasks/queues.lua"
-- The block frees its local variables, of which a script may have only 200.
local push_to
do
--#include "tasks/push.lua"
    push_to = push
end

-- Most claims poll no queue, and so need not make these functions.
local function poll_copies(polled)
--#include "tasks/queue_poll.lua"
    return poll_queue(polled)
end
--#include "tasks/claim.lua"
for _, delivery in ipairs(claim()) do
    if delivery.copies[1] then settle_poll(delivery, poll_copies(delivery)) end
    local tasks = delivery.tasks
    local outcomes = push_to(delivery.target, tasks)
    for i = 1, #tasks do isolate(settle_push, tasks[i], outcomes[i]) end
end
return report_claim({})
