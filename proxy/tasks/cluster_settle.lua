-- Takes the result of cluster_push.lua back to the partition, and closes the tickets. Tasks that changed
-- meanwhile are left alone. ARGV: the partition's slot and the result.
--#include "tasks/settle.lua"
local delivery = cmsgpack.unpack(ARGV[2])

lift_memory_check(QUEUES)
if delivery.seen then settle_poll(delivery, delivery.seen) end
if delivery.is_gone then
    local summary = load_queue(queue_of(delivery.target)).summary
    if summary[SENT_AT] == delivery.sent_at then summary[SENT_AT] = 0 end
end
local ids = {}
for i, sent in ipairs(delivery.tasks) do ids[i] = sent.id end
for i, task in ipairs(load_tasks(ids)) do
    local sent = delivery.tasks[i]
    if task.ticket == sent.ticket and sent.outcome then
        isolate(settle_push, task, sent.outcome)
    elseif task.ticket == sent.ticket then
        -- The ticket was under the floor, which happens only if the partition lost its last ticket's number.
        isolate(put_off, task, 100)
    end
end
write_dispatch()
return report(next_wake(PENDING, DELIVERED, WATCHED, tonumber(ARGV[1]), now), now_us)
