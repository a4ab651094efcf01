-- Dispatches what is due in one partition. On a single server all three steps happen here, atomically. In a
-- Cluster the tasks are leased instead, and the proxy takes each errand to cluster_push.lua and its result to
-- cluster_close.lua. ARGV: the partition's slot.
--#include "timeouts/dispatch/claim.lua"
--#include "timeouts/dispatch/deliver.lua"
--#include "timeouts/dispatch/watch.lua"

-- If the errand is not closed by then, the same tickets go out again.
local LEASE = 1000

local function run_here(errand)
    local sighting = watch(errand)
    if sighting then settle_sighting(errand, sighting) end
    local outcomes = deliver(errand.target, errand.tasks)
    for i, task in ipairs(errand.tasks) do settle_delivery(task, outcomes[i]) end
end

-- No open ticket is below this, nor any that is yet to be given out.
local function find_floor()
    local oldest = ledger_entries(LEASES, 1)[1]
    return math.min(oldest and entry_values(oldest, LEASES) or now_us, now_us)
end

local function lease(errand, floor)
    errand.partition, errand.floor = tonumber(ARGV[1]), floor
    for _, task in ipairs(errand.tasks) do
        task.ticket, task.place = task.ticket or next_serial(), nil
        save_task(task, after(LEASE))
    end
    return {queue_of(errand.target), cmsgpack.pack(errand)}
end

local abroad, floor = {}, CLUSTER and find_floor()
for i, errand in ipairs(claim()) do
    if CLUSTER then abroad[i] = lease(errand, floor) else run_here(errand) end
end
return report(abroad)
