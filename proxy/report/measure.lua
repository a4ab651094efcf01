-- Measures keys for the report. None of these commands moves a key's idle clock. A report spends most of its
-- time in them, about half a microsecond each, so every one that can be left out is.
-- ARGV: the limits that a key must meet or '' for none, 1 if Redis keeps idle times, 1 if there are rules,
-- then groups of keys, whose limits are those of the rules.
-- Returns the fields of measure.h for each key that meets the limits, how many others have no stamp, and how
-- many keys it left alone.
--#include "upstream/prelude.lua"
--#include "sweep/verdict.lua"
--#include "sweep/key_type.h"
--#include "report/measure.h"
local meets, has_idle_times, has_rules = ARGV[1] ~= '' and judge_by(ARGV[1]), ARGV[2] == '1', ARGV[3] == '1'
local types = {
    string = TYPE_STRING, hash = TYPE_HASH, list = TYPE_LIST, set = TYPE_SET, zset = TYPE_ZSET,
    stream = TYPE_STREAM,
}
local fields, size, unstamped = {}, 0, 0

-- Some managed services lack these commands. The report then does without sizes, or without idle times.
local has_sizes
local function try_commands(key)
    has_sizes = not is_error(redis.pcall('MEMORY', 'USAGE', key))
    has_idle_times = has_idle_times and not is_error(redis.pcall('OBJECT', 'IDLETIME', key))
end

-- Only a key that is little more than its name can hold a shared integer. A shared clock that shows recent
-- use errs on the safe side.
local function is_idle_time_shared(key, idle, bytes)
    return idle >= 60 and bytes <= #key * 1.25 + 72 and shares_clock(key)
end

local function measure(key, row, written_ms, verdict)
    local key_type = call('TYPE', key).ok
    if key_type == 'none' then return end
    local bytes = has_sizes and call('MEMORY', 'USAGE', key) or 0
    local idle = has_idle_times and call('OBJECT', 'IDLETIME', key) or -1
    if is_idle_time_shared(key, idle, bytes) then idle = -1 end
    local traits = types[key_type] or TYPE_OTHER
    if call('PEXPIRETIME', key) >= 0 then traits = traits + TRAIT_HAS_TTL end
    if verdict == 'stale' then traits = traits + TRAIT_RULES_WOULD_DELETE end
    fields[size + 1], fields[size + 2], fields[size + 3] = row, bytes, traits
    fields[size + 4] = written_ms and (written_ms < now_ms and (now_ms - written_ms) / 1000 or 0) or -1
    fields[size + 5] = idle
    size = size + FIELD_COUNT
end

local left_alone = each_group(4, function(group)
    local keys, verdicts = group.keys, {}
    local stamps
    if has_rules then
        verdicts, stamps = verdicts_of(group)
    else
        stamps = read_stamps(group.stamps, keys)
    end
    if has_sizes == nil then try_commands(keys[1]) end
    for i = 1, #keys do
        local key, stamp, lcn, written_ms = keys[i], stamps[i], nil, nil
        if stamp then lcn, written_ms = unpack_stamp(stamp) end
        if not meets or meets(key, lcn, written_ms, stamp) then
            measure(key, group.offset + i - 1, written_ms, verdicts[i])
        elseif not lcn then
            unstamped = unstamped + 1
        end
    end
end)
return {struct.pack('<' .. string.rep('i8', size), unpack(fields)), unstamped, left_alone}
