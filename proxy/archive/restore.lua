-- Brings back archived keys that do not exist, each with a new stamp, so that no rule takes it again at once.
-- KEYS: the stamps, then the keys. ARGV: the mode, the memory, then for each key its expiry, its value, the
-- bytes that it took, and 1 if it is under no-stamp. Returns the fields of enum restored_field.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
--#include "stamp/memory.lua"
--#include "archive/restore.h"
local FIRST_TYPE_WITH_FIELD_EXPIRY = 22 -- in the first byte of a dump
local stamps, mode, memory = KEYS[1], tonumber(ARGV[1]), ARGV[2]
local is_dry = mode == MODE_COUNT or mode == MODE_WEIGH
local spare =
    (mode == MODE_RESTORE or mode == MODE_WEIGH) and spare_bytes(memory, PASSES_END_PERCENT) or math.huge
local restored, stamped, exempt, counts = {}, {}, {}, {}
for field = 1, RESTORED_KEYS do counts[field] = 0 end

local function count(field, amount)
    counts[field + 1] = counts[field + 1] + (amount or 1)
end

local function has_only_expired_fields(key, value)
    return string.byte(value) >= FIRST_TYPE_WITH_FIELD_EXPIRY and call('TYPE', key).ok == 'hash' and
        not call('HRANDFIELD', key)
end

-- The archive's size is a guess for an old file or another server, so the key is measured too. Redis evicts
-- nothing while a script runs. Returns what became of the key, and its bytes.
local function restore(key, expiry, value, bytes)
    -- RESTORE must be the script's first write, or a full Redis would not refuse it.
    local reply = redis.pcall('RESTORE', key, expiry, value, 'ABSTTL')
    if is_error(reply) then
        local is_damaged = string.find(reply.err, 'payload') or string.find(reply.err, 'Bad data')
        if is_damaged then return RESTORED_REFUSED end
        return string.find(reply.err, '^OOM') and reply.err or
            "ERR Redis refused the command RESTORE to the proxy's own user: " .. reply.err
    end
    if call('EXISTS', key) == 0 or has_only_expired_fields(key, value) then
        call('UNLINK', key)
        return RESTORED_EXPIRED
    end
    if spare < math.huge then bytes = call('MEMORY', 'USAGE', key, 'SAMPLES', '0') end
    if bytes <= spare then return RESTORED_KEYS, bytes end
    call('UNLINK', key)
    return RESTORED_WITHOUT_ROOM, bytes
end

local function handle(key, expiry, value, bytes)
    if call('EXISTS', key) == 1 then return RESTORED_EXISTING end
    if expiry ~= '0' and (tonumber(expiry) or math.huge) <= now_ms then return RESTORED_EXPIRED end
    if bytes > spare then return RESTORED_WITHOUT_ROOM, bytes end
    if is_dry then return RESTORED_KEYS, bytes end
    return restore(key, expiry, value, bytes)
end

local failure
for i = 2, #KEYS do
    local key, at = KEYS[i], 4 * i - 5
    local outcome, bytes = handle(key, ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2]))
    local stamp_bytes = LOOSE_STAMP_BYTES + #key
    if outcome == RESTORED_KEYS then
        local list = ARGV[at + 3] == '1' and exempt or stamped
        restored[#restored + 1], list[#list + 1], spare = key, key, spare - bytes - stamp_bytes
        count(RESTORED_BYTES, bytes)
    elseif type(outcome) == 'string' then
        failure = outcome
        break
    else
        count(outcome)
        if bytes then count(RESTORED_BYTES_NEEDED, bytes + stamp_bytes) end
    end
end

if not is_dry and #restored > 0 then
    drop_stamps(stamps, exempt)
    local values, stamp = {}, #stamped > 0 and pack_stamp(take_number(stamps, now_us), now_ms)
    for i = 1, #stamped do values[i] = stamp end
    renew_stamps(stamps, stamped, values, memory)
end
if spare < math.huge then collect_garbage(memory) end
counts[RESTORED_KEYS + 1], counts[RESTORED_FAILURE + 1] = restored, failure
return counts
