-- Reading a partition for TIMEOUT LIST, SCAN, COUNT and QUEUES. ARGV[1] names the function. A task is
-- returned as {score, id, target, description}.
--#include "tasks/describe.lua"
--#include "tasks/census.lua"
local PAGE_BYTES = 256 * 1024
-- HSCAN returns payloads, which may be large, so it is asked for a few at a time.
local SCAN_TASKS, SCAN_BYTES = 16, 1024 * 1024
local QUEUES_A_STEP = 100

local FUNCTIONS = {}

function FUNCTIONS.count(state)
    return call('ZCARD', INDEX[state])
end

-- One page of a sorted set; an empty one is the last. A later page gives the score and id that the one before
-- ended with.
function FUNCTIONS.list(state, limit, start, last_score, last_id)
    local index = INDEX[state]
    if last_id and tonumber(call('ZSCORE', index, last_id)) == tonumber(last_score) then
        start = call('ZRANK', index, last_id) + 1
    elseif last_id then
        start = call('ZCOUNT', index, '-inf', '(' .. last_score)
    end
    local page, bytes = {}, 0
    local found = call('ZRANGE', index, start, start + limit - 1, 'WITHSCORES')
    for i = 1, #found, 2 do
        local task = load_tasks({found[i]})[1]
        if task.state then
            page[#page + 1] = {tonumber(found[i + 1]), task.id, task.plan.target, describe(task)}
            bytes = bytes + #task.id + #task.plan.packed + #(task.payload or '') + #(task.reason or '')
            if bytes > PAGE_BYTES then break end
        end
    end
    return page
end

-- One step through the hash. `filters` packs a queue and a state, which may be nil, and whether descriptions
-- are wanted. Returns the next cursor, about how many tasks it examined, and the matches.
function FUNCTIONS.search(cursor, budget, pattern, filters)
    local queue, state, described = cmsgpack.unpack(filters)
    local matches, examined, bytes = {}, 0, 0
    if call('EXISTS', INDEX[state] or TASKS) == 0 then return {'0', examined, matches} end
    repeat
        local count = math.min(SCAN_TASKS, budget - examined)
        local page = call('HSCAN', TASKS, cursor, 'MATCH', pattern, 'COUNT', count)
        local fields = page[2]
        for i = 1, #fields, 2 do
            local readable, task = pcall(decode, fields[i], fields[i + 1])
            local is_in_queue = readable and (not queue or task.plan.queue == queue)
            if is_in_queue and (not state or is_in_state(task, state)) then
                matches[#matches + 1] = {0, task.id, task.plan.target, described and describe(task) or {}}
            end
            bytes = bytes + #fields[i] + #fields[i + 1]
        end
        cursor, examined = page[1], examined + count
    until cursor == '0' or examined >= tonumber(budget) or bytes > SCAN_BYTES
    return {cursor, examined, matches}
end

-- One step through the queues, or the named ones. Returns the next cursor, whether the counts add up, and for
-- each queue its name, its five counts and whether it is paused.
function FUNCTIONS.queues(cursor, ...)
    local page = ... and {'0', {}} or call('HSCAN', QUEUES, cursor, 'COUNT', QUEUES_A_STEP)
    for i = 1, #page[2], 2 do queue_in(page[2][i]) end
    for _, name in ipairs({...}) do load_queue(name) end
    local rows = {}
    for i, queue in ipairs(touched) do
        local summary = queue.summary
        rows[i] = {queue.name, summary[1], summary[2], summary[3], summary[4], summary[5], summary[PAUSED]}
    end
    return {page[1], counts_add_up(load_census(), PENDING, DELIVERED, DEAD) and 1 or 0, rows}
end

-- A copy with RETRY says when it was pushed, and any other at least when it was due. Of other elements we
-- know only since when the list has not been seen to move.
local function waiting_since(element, summary)
    local pushed = tonumber(element:sub(-64):match('%-(%d+)","attempt":%d+}$'))
    if pushed then return pushed / 1000 end
    local ttl = tonumber(element:sub(1, PAGE_BYTES):match('"ttl"%s*:%s*([%d.]+)'))
    return ttl and ttl * 1000 <= now and math.max(ttl * 1000, summary[FILLED_AT]) or
        summary[MOVED_AT] > 0 and summary[MOVED_AT] or now
end

local function measure_list(list, summary)
    local next_out = summary[KIND] == 'r' and 0 or -1
    return call('LLEN', list), waiting_since(call('LRANGE', list, next_out, next_out)[1], summary)
end

-- An entry waits until any group has read it. Redis does not always know a group's lag.
local function measure_stream(stream)
    local least, since = nil, 0
    for _, fields in ipairs(call('XINFO', 'GROUPS', stream)) do
        local group = {}
        for i = 1, #fields, 2 do group[fields[i]] = fields[i + 1] end
        local unread = call('XRANGE', stream, '(' .. group['last-delivered-id'], '+', 'COUNT', 1)[1]
        if not unread then return 0, now end
        least = math.min(least or math.huge, group.lag or 1)
        since = math.max(since, tonumber(unread[1]:match('%d+')))
    end
    return least or 0, least and since or now
end

-- In the slot of the queue, which is the last key: how many elements wait there, and how long the oldest has.
function FUNCTIONS.measure()
    local name = KEYS[#KEYS]
    local measure = ({list = measure_list, stream = measure_stream})[call('TYPE', name).ok]
    if not measure then return {0, 0} end
    local waiting, since = measure(name, load_queue(name).summary)
    return {waiting, math.max(now - since, 0)}
end

return FUNCTIONS[ARGV[1]](unpack(ARGV, 2))
