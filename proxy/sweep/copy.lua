-- Describes and dumps the stale keys of a batch, and deletes none. ARGV: the most keys to take, the largest
-- that can be archived or -1 without an archive, 1 with a sweep log, 1 if Redis shares small integers, and
-- groups of keys. A key's detail is 'observed', or its estimate when it was last found too large, or empty.
--
-- DUMP resets a key's idle clock, which counts whole seconds. A read just after it would go unnoticed, and a
-- key that then stayed would look used. So where the connection cannot be NO-TOUCH, the script writes the key
-- back with its idle time. Replicas are not told: they have the same value, and clocks of their own.
--#include "sweep/deletion.lua"
local most, max_size = tonumber(ARGV[1]), tonumber(ARGV[2])
local is_logged, shares_integers = ARGV[3] == '1', ARGV[4] == '1'
-- A key's commands take as long as this much of a value.
local CALL_BYTES, KEY_OVERHEAD_BYTES = 256 * 1024, 512
local LEAST_IDLE_SECONDS = 3 -- below this, the clock cannot tell a new use from the last one
local EXPIRING_MS = 60000
local TYPE_STRING, TYPE_MODULE, INT8, INT16 = 0, 7, 192, 193 -- in the first two bytes of a dump
local bytes_left, rows_done = CALL_BYTES, 0
local dump_touches, may_write

local function put_clock_back(group, key, idle, expires_at, value)
    if not may_write then
        may_write = true
        redis.set_repl(redis.REPL_NONE)
        lift_memory_check(group.stamps)
    end
    local expiry = expires_at < 0 and '0' or string.format('%.0f', expires_at)
    return not is_error(redis.pcall('RESTORE', key, expiry, value, 'REPLACE', 'ABSTTL', 'IDLETIME', idle))
end

-- Follows the key's DUMP. Some keys must not be written back: the observer would take that for a change, a
-- module may have links to the key, one that expired meanwhile would vanish unknown to the replicas, and a
-- small integer could come back with a clock that it shares.
local function choose_proof(group, i, idle, expires_at, value)
    local key = group.keys[i]
    if not idle or select(2, forks()) then return PROOF_BY_VALUE end
    if idle < LEAST_IDLE_SECONDS then return PROOF_BY_VALUE_TOUCHED end
    if dump_touches == nil then dump_touches = call('OBJECT', 'IDLETIME', key) < idle end
    local kind, encoding = string.byte(value, 1, 2)
    local is_small_integer = kind == TYPE_STRING and (encoding == INT8 or encoding == INT16)
    if dump_touches then
        local must_stay = group.details[i] == 'observed' or kind == TYPE_MODULE or
            (expires_at >= 0 and expires_at < now_ms + EXPIRING_MS) or (is_small_integer and shares_integers)
        if must_stay or not put_clock_back(group, key, idle, expires_at, value) then
            return PROOF_BY_VALUE_TOUCHED
        end
    end
    return is_small_integer and PROOF_BY_VALUE or PROOF_BY_CLOCK
end

-- Returns the key's proof, expiry and value.
local function dump(group, i)
    local key = group.keys[i]
    local idle, second = idle_seconds(key), clock_second(key)
    local value, expires_at = call('DUMP', key), call('PEXPIRETIME', key)
    local kind = choose_proof(group, i, idle, expires_at, value)
    local proof = struct.pack(PROOF_FORMAT, kind, idle or 0, second or 0, now_ms, (forks()))
    bytes_left = bytes_left - #value - KEY_OVERHEAD_BYTES
    return kind == PROOF_BY_CLOCK and proof or proof .. summary_of(value, expires_at), expires_at, value
end

local function keep_as_too_large(group, i, estimate)
    keep(KEPT_TOO_LARGE)
    if estimate <= max_size and tonumber(group.details[i]) ~= estimate then
        noted[#noted + 1], noted[#noted + 2], bytes_left = group.offset + i - 1, estimate, 0
    end
end

local function take(group, i, stamp, estimate)
    local key, bytes, proof, expires_at, value = group.keys[i], estimate, '', 0, ''
    if max_size >= 0 then
        bytes = tonumber(group.details[i]) ~= estimate and measure(key, max_size, estimate)
        if bytes then proof, expires_at, value = dump(group, i) end
        if not bytes or #value > max_size then return keep_as_too_large(group, i, estimate) end
    end
    local at = taken_count + 1
    taken[at + TAKEN_ROW], taken[at + TAKEN_BYTES] = group.offset + i - 1, bytes
    taken[at + TAKEN_PROOF], taken[at + TAKEN_EXPIRY], taken[at + TAKEN_VALUE] = proof, expires_at, value
    taken_count, most = at + TAKEN_VALUE, most - 1
    if is_logged then
        local lcn, written_ms = unpack_stamp(stamp)
        taken[at + TAKEN_TYPE] = call('TYPE', key).ok
        taken[at + TAKEN_LCN], taken[at + TAKEN_WRITTEN_MS] = lcn or 0, written_ms or -1
        taken_count = at + TAKEN_WRITTEN_MS
    end
end

local function copy_in(group)
    each_stale_key(group, function(key, stamp, i)
        local estimate = estimate_bytes(key)
        if estimate then take(group, i, stamp, estimate) end
        if most <= 0 or bytes_left <= 0 then rows_done = group.offset + i end
        return rows_done > 0
    end)
end

local moving = each_group(5, function(group) if rows_done == 0 then copy_in(group) end end)
if rows_done == 0 then keep(KEPT_MOVING, moving) end
return answer(rows_done)
