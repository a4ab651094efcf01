-- Sets one task from the words that schedule_add wrote. Returns 1, or 0 if NX or XX forbade it.
--#include "timeouts/rows.lua"
local SCHEDULE_WORDS = 8

local function schedule(old, id, at)
    local flags, time, target, payload, every, retry, backoff, attempts =
        unpack(ARGV, at, at + SCHEDULE_WORDS - 1)
    if flags:find(old and 'N' or 'X') then return 0 end
    local user = ARGV[at - ROW_HEAD + 1]
    local task = {
        id = id, target = target, payload = flags:find('P') and payload, raw = flags:find('R') and true,
        owner = user ~= '' and user, every = every ~= '0' and tonumber(every),
        index = old and old.index, entry = old and old.entry,
    }
    if retry ~= '0' then
        task.retry, task.backoff, task.attempts = tonumber(retry), tonumber(backoff), tonumber(attempts)
    end
    make_pending(task, flags:find('A') and tonumber(time) or after(tonumber(time)))
    if old then count_task(old.target, -1) end
    count_task(target, 1)
    return 1
end
