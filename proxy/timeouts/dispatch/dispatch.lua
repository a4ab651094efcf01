-- Dispatches what is due in a database of one server. All three steps happen here, atomically.
--#include "timeouts/dispatch/claim.lua"
--#include "timeouts/dispatch/deliver.lua"
--#include "timeouts/dispatch/watch.lua"
for _, errand in ipairs(claim()) do
    local sighting = watch(errand)
    if sighting then settle_sighting(errand, sighting) end
    local outcomes = deliver(errand.target, errand.tasks)
    for i, task in ipairs(errand.tasks) do settle_delivery(task, outcomes[i]) end
end
return report()
