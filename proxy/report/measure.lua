-- Measures keys for the report. None of these commands moves a key's idle clock. A report spends most of its
-- time in them, about half a microsecond each, so every one that can be left out is.
-- ARGV: the limits that a key must meet or '' for none, 1 if Redis keeps idle times, 1 if there are rules,
-- 1 if the limits ask for idle times, then groups of keys, whose limits are those of the rules.
-- Returns the fields of measure.h for each key that meets the limits, how many others have no stamp, how many
-- keys it left alone, and how many share their idle time.
--#include "upstream/prelude.lua"
--#include "sweep/verdict.lua"
--#include "sweep/key_type.lua"
--#include "report/measure.h"
local meets, has_idle_times, has_rules = ARGV[1] ~= '' and judge_by(ARGV[1]), ARGV[2] == '1', ARGV[3] == '1'
local asks_for_idle_times = ARGV[4] == '1'
local fields, size, unstamped, sharing = {}, 0, 0, 0

-- Some managed services lack these commands. The report then does without sizes, or without idle times.
local has_sizes
local function try_commands(key)
    has_sizes = not is_error(redis.pcall('MEMORY', 'USAGE', key))
    has_idle_times = has_idle_times and not is_error(redis.pcall('OBJECT', 'IDLETIME', key))
end

local function note_shared_clock(key)
    local is_shared = (call('OBJECT', 'REFCOUNT', key) or 0) > 1
    if is_shared then sharing = sharing + 1 end
    return is_shared
end

-- Only a string that is little more than its name can hold a shared integer. A shared clock that shows recent
-- use errs on the safe side.
local function idle_time_of(key, key_type, bytes)
    local idle = has_idle_times and call('OBJECT', 'IDLETIME', key)
    if not idle then return -1 end
    local is_shared = key_type == TYPE_STRING and bytes <= #key * 1.25 + 72 and note_shared_clock(key)
    return is_shared and idle >= 60 and -1 or idle
end

local function measure(key, row, written_ms, verdict)
    local traits = type_of(key)
    if traits == TYPE_NONE then return end
    local bytes = has_sizes and call('MEMORY', 'USAGE', key) or 0
    local idle = idle_time_of(key, traits, bytes)
    if call('PEXPIRETIME', key) >= 0 then traits = traits + TRAIT_HAS_TTL end
    if verdict == 'stale' then traits = traits + TRAIT_RULES_WOULD_DELETE end
    fields[size + 1], fields[size + 2], fields[size + 3] = row, bytes, traits
    fields[size + 4] = written_ms and (written_ms < now_ms and (now_ms - written_ms) / 1000 or 0) or -1
    fields[size + 5] = idle
    size = size + FIELD_COUNT
end

local left_alone = each_group(5, function(group)
    local keys, verdicts, stamps, uses = group.keys, {}, nil, {}
    if has_rules then verdicts, stamps = verdicts_of(group) end
    if asks_for_idle_times or not has_rules then
        stamps, uses = read_stamps(group.stamps, keys, asks_for_idle_times)
    end
    if has_sizes == nil then try_commands(keys[1]) end
    for i = 1, #keys do
        local key, stamp, lcn, written_ms = keys[i], stamps[i], nil, nil
        if stamp then lcn, written_ms = unpack_stamp(stamp) end
        local is_within, verdict = true, nil
        if meets then is_within, verdict = meets(key, lcn, written_ms, stamp, uses[i]) end
        if is_within and verdict ~= 'last_use' then
            measure(key, group.offset + i - 1, written_ms, verdicts[i])
        else
            if not lcn then unstamped = unstamped + 1 end
            if has_idle_times and asks_for_idle_times then note_shared_clock(key) end
        end
    end
end)
return {struct.pack('<' .. string.rep('i8', size), unpack(fields)), unstamped, left_alone, sharing}
