-- The second step of a dispatch, where the queue is: a queue poll, which tells what copies have left it.
-- Workers take the oldest first, so the answer is how many have left. One poll reads a bounded part of the
-- queue.
--#include "tasks/context.lua"
local SEARCH_BYTES, BYTES_AN_ELEMENT, WIDEST_WINDOW = 128 * 1024, 256, 64
-- A millisecond's rest for so many bytes read keeps searching to about a fifth of Redis's time.
local BYTES_A_REST, LONGEST_REST = 64 * 1024, 4

-- Of the present poll.
local bytes_read, pops_left

-- Nil for anything but a delivery with RETRY.
local function serial_of(element)
    return tonumber(element:sub(-64):match('%-(%d+)","attempt":%d+}$'))
end

-- A depth counts from the end that workers pop, where it is 1. This reads from one depth to another, in
-- either direction, and stops at the copy with the wanted serial, or at any copy if none is wanted.
-- Returns its serial and depth; or nil and the next depth, if bytes_read reached the limit; or nothing.
-- The window starts small, because elements may be large.
local function search(list, from, to, limit, wanted)
    local step, window = from <= to and 1 or -1, 1
    while true do
        local last = from + step * math.min(window - 1, math.abs(to - from))
        local nearest, deepest = math.min(from, last), math.max(from, last)
        local elements = pops_left and call('LRANGE', list, nearest - 1, deepest - 1) or
            call('LRANGE', list, -deepest, -nearest)
        for depth = from, last, step do
            local element = elements[1 + (pops_left and depth - nearest or deepest - depth)]
            local serial = serial_of(element)
            if serial and serial == (wanted or serial) then return serial, depth end
            bytes_read = bytes_read + BYTES_AN_ELEMENT + #element
        end
        if last == to then return end
        from, window = last + step, math.min(window * 2, WIDEST_WINDOW)
        if bytes_read >= limit then return nil, from end
    end
end

-- Copies that are older than the first one in the list have left.
local function compare_with_first(copies, serial, depth)
    for i, copy in ipairs(copies) do
        if copy.pushed >= serial then
            return {left = i - 1, place = copy.pushed == serial and depth > 1 and depth or nil}
        end
    end
end

-- For a list whose next elements, up to `nearest`, are no copies. A copy's place is a depth that it cannot
-- exceed, since only pops move it. The search for it resumes from there, and so reads no element twice.
local function follow_copies(list, length, nearest, copies)
    local limit = bytes_read + SEARCH_BYTES
    for i, copy in ipairs(copies) do
        local place = math.min(copy.place, length)
        if place >= nearest then
            local found, depth = search(list, place, nearest, limit, copy.pushed)
            if depth then return {left = i - 1, place = depth, unsure = not found} end
        end
    end
end

local function poll_list(list, copies)
    local length, oldest = call('LLEN', list), copies[1]
    if length == 0 then return nil end
    local unmoved = oldest.place <= length and search(list, oldest.place, oldest.place, 0, oldest.pushed)
    if unmoved then return {left = 0} end
    local serial, depth = search(list, 1, length, SEARCH_BYTES)
    if serial then return compare_with_first(copies, serial, depth) end
    return depth and follow_copies(list, length, depth, copies)
end

local function is_later(entry_id, other_id)
    local time, number = entry_id:match('(%d+)%-(%d+)')
    local other_time, other_number = other_id:match('(%d+)%-(%d+)')
    if time ~= other_time then return tonumber(time) > tonumber(other_time) end
    return tonumber(number) > tonumber(other_number)
end

-- An entry stays in its stream. It counts as having left once a group has read it, or if there is no group.
local function poll_stream(stream, copies)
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

-- Returns what it has seen:
--   left    how many of the delivery's copies have left; all, if the queue cannot be read
--   place   where the next one is, if that is news
--   unsure  whether the search for that one was cut short
--   rest    the milliseconds to let pass before another poll
local function poll_queue(delivery)
    if #delivery.copies == 0 then return nil end
    bytes_read, pops_left = 0, pushes_right(delivery.target)
    local poll = is_stream(delivery.target) and poll_stream or poll_list
    local readable, seen = pcall(poll, queue_of(delivery.target), delivery.copies)
    seen = readable and seen or {left = #delivery.copies}
    seen.rest = math.min(math.floor(bytes_read / BYTES_A_REST), LONGEST_REST)
    return seen
end
