-- Runs a delivery in its queue's slot of a Cluster, and returns it with the outcomes in place of its tasks.
--
-- The same ticket can arrive twice, or very late, so each push leaves a receipt: 'r' partition ticket
-- outcome. A delivery also brings its partition's floor, below which every ticket is closed. Receipts under
-- the floor are dropped and tickets under it refused. The floor is kept as the partition's first receipt,
-- with no outcome.
--#include "tasks/push.lua"
--#include "tasks/queue_poll.lua"
--#include "tasks/ledger.lua"
local delivery = cmsgpack.unpack(ARGV[1])
local receipts = struct.pack('>c1I2', 'r', delivery.partition)

local function raise_floor()
    local first = ledger_entries(receipts, 1)[1]
    local floor = first and entry_values(first, receipts) or 0
    if floor >= delivery.floor then return floor end
    local mark = receipts .. cmsgpack.pack(delivery.floor)
    call('ZREMRANGEBYLEX', LEDGER, '[' .. receipts, '(' .. mark)
    call('ZADD', LEDGER, 0, mark)
    return delivery.floor
end

local function find_receipt(ticket)
    local prefix = receipts .. cmsgpack.pack(ticket)
    for _, receipt in ipairs(ledger_entries(prefix, 2)) do
        if receipt ~= prefix then return entry_values(receipt, prefix) end
    end
end

local function push_once(tasks)
    local floor, new = raise_floor(), {}
    for _, task in ipairs(tasks) do
        task.outcome = find_receipt(task.ticket)
        if not task.outcome and task.ticket >= floor then append(new, task) end
    end
    for i, outcome in ipairs(push(delivery.target, new)) do
        new[i].outcome = outcome
        call('ZADD', LEDGER, 0, receipts .. cmsgpack.pack(new[i].ticket, outcome))
    end
end

lift_memory_check(QUEUES)
delivery.seen = poll_queue(delivery)
if #delivery.tasks > 0 then push_once(delivery.tasks) end
for i, task in ipairs(delivery.tasks) do
    delivery.tasks[i] = {id = task.id, ticket = task.ticket, outcome = task.outcome}
end
delivery.is_gone = delivery.sent_at and not holds_queue(queue_of(delivery.target))
write_queues()
return cmsgpack.pack(delivery)
