-- Dispatches what is due in a database of one server. All three steps happen here, atomically.
--#include "tasks/push.lua"
--#include "tasks/queue_poll.lua"
--#include "tasks/claim.lua"
for _, delivery in ipairs(claim()) do
    local seen = poll_queue(delivery)
    if seen then settle_poll(delivery, seen) end
    local tasks = delivery.tasks
    local outcomes = push(delivery.target, tasks)
    for i = 1, #tasks do isolate(settle_push, tasks[i], outcomes[i]) end
end
return report_claim({})
