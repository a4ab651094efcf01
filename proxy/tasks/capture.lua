-- An LPUSH to a list of timeout-capture. The last two keys are the stamps and the list. After the action come
-- whether the list is to be stamped, the number of elements that are not tasks, those elements, and then rows
-- as for TIMEOUT SET.
--#include "stamp/one_key.lua"
--#include "tasks/schedule.lua"

-- Returns what run_rows does, followed by the length of the list.
local function capture()
    local stamps, list, first_row = KEYS[#KEYS - 1], KEYS[#KEYS], ARGV[3] + 4
    local tasks, values = load_rows(first_row)
    for i, task in ipairs(tasks) do
        if not is_checked(task, cmsgpack.unpack(values[i])) then return UNCHECKED end
    end
    local length = redis.pcall('LLEN', list)
    if type(length) == 'table' then return length end

    for i = 4, first_row - 1 do length = call('LPUSH', list, ARGV[i]) end
    if first_row > 4 then restamp_key(stamps, list, ARGV[2] == '1', now, now_us) end
    local reply = run_rows(schedule, tasks, values)
    reply[#reply + 1] = length
    return reply
end
