-- Takes the result of cluster_push.lua back to the partition. Tasks that changed meanwhile are left alone.
--#include "timeouts/dispatch/settle.lua"
local errand = cmsgpack.unpack(ARGV[1])

lift_memory_check(QUEUES)
if errand.sighting then settle_sighting(errand, errand.sighting) end
for _, sent in ipairs(errand.tasks) do
    local task = load_tasks({sent.id})[1]
    if task.ticket == sent.ticket then
        if sent.outcome then
            settle_delivery(task, sent.outcome)
        else
            -- An open ticket is under the floor only if the last one was lost. It was not pushed.
            task.ticket, task.attempt = nil, task.attempt - 1
            save_task(task, after(100))
        end
    end
end
return report()
