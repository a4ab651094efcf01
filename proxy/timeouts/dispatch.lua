-- Dispatches what is due in one partition. On a single server all three steps happen here, atomically. In a
-- Cluster the tasks are leased instead, and the proxy takes each errand to push.lua and its result to
-- close.lua. ARGV: the partition's slot.
--#include "timeouts/claim.lua"
--#include "timeouts/deliver.lua"
--#include "timeouts/watch.lua"

-- If the errand is not closed by then, the same tickets go out again.
local LEASE = 1000

local function run_here(errand)
    local sighting = watch(errand)
    if sighting then settle_sighting(errand, sighting) end
    for _, task in ipairs(errand.tasks) do settle_delivery(task, deliver(task)) end
end

local function lease(errand)
    for _, task in ipairs(errand.tasks) do
        task.ticket, task.place = task.ticket or next_serial(), nil
        save_task(task, after(LEASE))
    end
    local oldest = ledger_entries(LEASES, 1)[1]
    errand.partition, errand.floor = tonumber(ARGV[1]), oldest and split_entry(oldest, LEASES)
end

local abroad = {}
for _, errand in ipairs(claim()) do
    if CLUSTER then
        lease(errand)
        abroad[#abroad + 1] = {queue_of(errand.target), cmsgpack.pack(errand)}
    else
        run_here(errand)
    end
end
return report(abroad)
