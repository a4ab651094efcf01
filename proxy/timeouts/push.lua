-- Runs an errand in its queue's slot of a Cluster, and returns it with the outcomes in place of its tasks.
--
-- The same ticket can arrive twice, or very late, so each push leaves a receipt: 'r' partition ticket
-- outcome. An errand also brings its partition's floor, below which every ticket is closed. Receipts under
-- the floor are dropped and tickets under it refused. The floor is kept as the partition's first receipt,
-- with no outcome.
--#include "timeouts/deliver.lua"
--#include "timeouts/watch.lua"
local errand = cmsgpack.unpack(ARGV[1])
local receipts = struct.pack('>c1I2', 'r', errand.partition)

local function raise_floor()
    local first = ledger_entries(receipts, 1)[1]
    local floor = first and split_entry(first, receipts) or 0
    if floor >= errand.floor then return floor end
    local mark = receipts .. pack_serial(errand.floor)
    call('ZREMRANGEBYLEX', LEDGER, '[' .. receipts, '(' .. mark)
    call('ZADD', LEDGER, 0, mark)
    return errand.floor
end

local function deliver_once(task)
    local prefix = receipts .. pack_serial(task.ticket)
    for _, receipt in ipairs(ledger_entries(prefix, 2)) do
        if receipt ~= prefix then return cmsgpack.unpack(receipt:sub(#prefix + 1)) end
    end
    local outcome = deliver(task)
    call('ZADD', LEDGER, 0, prefix .. cmsgpack.pack(outcome))
    return outcome
end

lift_memory_check(QUEUES)
errand.sighting = watch(errand)
local floor = errand.tasks[1] and raise_floor()
for i, task in ipairs(errand.tasks) do
    local outcome = task.ticket >= floor and deliver_once(task)
    errand.tasks[i] = {id = task.id, ticket = task.ticket, outcome = outcome}
end
write_queues()
return cmsgpack.pack(errand)
