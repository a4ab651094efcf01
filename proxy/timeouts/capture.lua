-- An LPUSH to the list of timeout-capture. The last two keys are the stamps and the list. ARGV is the number
-- of elements that are not tasks, those elements, and then rows as for TIMEOUT SET.
--#include "timeouts/schedule.lua"

-- Returns what run_rows does, followed by the length of the list.
local function capture()
    local stamps, list, first_row = KEYS[#KEYS - 1], KEYS[#KEYS], ARGV[1] + 2
    for row = first_row, #ARGV, ROW_HEAD + SCHEDULE_WORDS do
        if ARGV[row + 1] ~= '' and not is_checked(load_task(ARGV[row]), row) then return UNCHECKED end
    end
    local length = redis.pcall('LLEN', list)
    if type(length) == 'table' then return length end

    for i = 2, first_row - 1 do length = call('LPUSH', list, ARGV[i]) end
    if first_row > 2 then
        call('HSET', stamps, list, pack_stamp(take_numbers(stamps, 1, CLUSTER and now_us), now))
    end
    local reply = run_rows(SCHEDULE_WORDS, schedule, first_row)
    reply[#reply + 1] = length
    return reply
end
