-- The second half of the verdict on a key, from what only Redis knows; see verdict.h.
--#include "pass/batch.lua"
--#include "use/limits.lua"

-- Returns a verdict for each key of a group, and the keys' packed stamps. Only a key that is 'stale' may go.
-- The others are listed in reasons.lua. It changes no idle time, and does not ask whether a key with a stale
-- stamp still exists. It also returns the keys that are within the limits, and their places in the group.
local function verdicts_of(group)
    local keys, judge = group.keys, judge_by(group.limits)
    local stamps, uses = read_stamps(group.stamps, keys, terms_of(group.limits).unused_ms > 0)
    local verdicts, stale, places, count = {}, {}, {}, 0
    for i = 1, #keys do
        local lcn, written_ms = unpack_stamp(stamps[i])
        local is_within, verdict = judge(keys[i], lcn, written_ms, stamps[i], uses[i])
        verdicts[i] = verdict
        if is_within then
            count = count + 1
            stale[count], places[count] = keys[i], i
        end
    end
    if count == 0 then return verdicts, stamps, stale, places end

    local has_queues = count == 1 or call('EXISTS', group.queues) == 1
    local is_queue = has_queues and call('HMGET', group.queues, unpack(stale)) or {}
    local is_pinned = pinned_among(group.stamps, stale, now_ms)
    for j = 1, count do
        if is_queue[j] then
            verdicts[places[j]] = 'queue'
        elseif is_pinned[stale[j]] then
            verdicts[places[j]] = 'pinned'
        end
    end
    return verdicts, stamps, stale, places
end
