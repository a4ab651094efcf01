-- Dispatches what is due in a database of one server. All three steps happen here, atomically.
--#include "tasks/queues.lua"
-- The block frees its local variables, of which a script may have only 200.
local push_to, poll_copies
do
--#include "tasks/push.lua"
--#include "tasks/queue_poll.lua"
    push_to, poll_copies = push, poll_queue
end
--#include "tasks/claim.lua"
for _, delivery in ipairs(claim()) do
    local seen = poll_copies(delivery)
    if seen then settle_poll(delivery, seen) end
    local tasks = delivery.tasks
    local outcomes = push_to(delivery.target, tasks)
    for i = 1, #tasks do isolate(settle_push, tasks[i], outcomes[i]) end
end
return report_claim({})
