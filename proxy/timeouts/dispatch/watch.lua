-- The second step of a dispatch, where the queue is: telling which copies have left it, at a cost that does
-- not grow with the queue. Workers take the oldest first, so the answer is how many have left.
--#include "timeouts/store/context.lua"
local WINDOW = 16
local SEARCH_BYTES, BYTES_AN_ELEMENT = 512 * 1024, 256

local search_budget = SEARCH_BYTES

-- A depth counts from the end that workers pop, where it is 1. Calls visit(serial, depth) for the copies
-- among the `count` elements that end at depth `deepest`, from that end on, and returns its first answer.
local function find_copy(list, deepest, count, visit)
    local elements = call('LRANGE', list, -deepest, -math.max(deepest - count + 1, 1))
    for i = #elements, 1, -1 do
        search_budget = search_budget - BYTES_AN_ELEMENT - #elements[i]
        local pushed = elements[i]:sub(-64):match('%-(%d+)","attempt":%d+}$')
        local answer = pushed and visit(tonumber(pushed), deepest - i + 1)
        if answer then return answer end
    end
end

-- For a list whose next elements are all other people's. A copy's place is a depth that it cannot exceed,
-- since only pops move it. The search resumes from there, and so passes over no element twice. Returns the
-- new place, or nil if the copy has left, and whether the search was cut short.
local function follow_copy(list, length, copy)
    local depth = math.min(copy.place, length)
    local function depth_if_it(pushed, at) return pushed == copy.pushed and at end
    while depth > WINDOW do
        if search_budget <= 0 then return depth, true end
        local found = find_copy(list, depth, WINDOW, depth_if_it)
        if found then return found end
        depth = depth - WINDOW
    end
end

local function watch_list(list, copies)
    local length = call('LLEN', list)
    local function itself(pushed) return pushed end
    local oldest = find_copy(list, 1, 1, itself) or find_copy(list, math.min(WINDOW, length), WINDOW, itself)
    for i, copy in ipairs(copies) do
        if not oldest then
            local place, unsure = follow_copy(list, length, copy)
            if place then return {left = i - 1, place = place, unsure = unsure} end
        elseif copy.pushed >= oldest then
            return {left = i - 1}
        end
    end
end

local function is_later(entry_id, other_id)
    local time, number = entry_id:match('(%d+)%-(%d+)')
    local other_time, other_number = other_id:match('(%d+)%-(%d+)')
    if time ~= other_time then return tonumber(time) > tonumber(other_time) end
    return tonumber(number) > tonumber(other_number)
end

-- An entry stays in its stream. It counts as having left once a group has read it, or if there is no group.
local function watch_stream(stream, copies)
    local read_up_to
    for _, group in ipairs(call('XINFO', 'GROUPS', stream)) do
        for i = 1, #group, 2 do
            if group[i] == 'last-delivered-id' and (not read_up_to or is_later(group[i + 1], read_up_to)) then
                read_up_to = group[i + 1]
            end
        end
    end
    for i, copy in ipairs(read_up_to and copies or {}) do
        if is_later(copy.place, read_up_to) and call('XRANGE', stream, copy.place, copy.place)[1] then
            return {left = i - 1}
        end
    end
end

-- Returns {left, place of the next if it changed, unsure}. A queue that cannot be read holds nothing of ours.
local function watch(errand)
    if #errand.copies == 0 then return nil end
    local look = is_stream(errand.target) and watch_stream or watch_list
    local readable, sighting = pcall(look, queue_of(errand.target), errand.copies)
    return readable and sighting or {left = #errand.copies}
end
