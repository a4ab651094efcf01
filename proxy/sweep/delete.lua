-- Deletes the stale keys of a batch, and lists them. It answers 0, and does nothing, if it comes too late or
-- the shared state has changed. ARGV: the end of its permit, the least counter, the shared hash and the
-- proxy's position in it (both empty in a Cluster), the database, the change feed, and groups of keys. With
-- an archive, a key's detail is its proof from copy.lua.
--#include "sweep/deletion.lua"
--#include "coord/log.lua"
--#include "feed/append.lua"
local permit_until_ms, least_counter = tonumber(ARGV[1]), tonumber(ARGV[2])
local shared, position, db = ARGV[3], ARGV[4], ARGV[5]
local PROOF_SIZE = struct.size(PROOF_FORMAT)
local MOST_CLOCK_LAG_SECONDS, TOUCH_SLACK_SECONDS = 30, 2

local function policy_has_changed()
    local sections = setmetatable({archives = false, readers = false, clients = false},
        {__index = function() return true end})
    if db ~= '0' then call('SELECT', '0') end
    local has_changed = shared_has_changed(shared, position, sections)
    if db ~= '0' then call('SELECT', db) end
    return has_changed
end

if now_ms > permit_until_ms or (shared ~= '' and policy_has_changed()) then return 0 end
local feed, changed = feed_open(ARGV[6]), {}
local records_changes = feed and feed.stream

-- Where the dump has reset a clock, all that can still be asked is that nobody used the key since.
local function allow_for_touches(group)
    for i, proof in ipairs(group.details) do
        if string.byte(proof) == PROOF_BY_VALUE_TOUCHED then
            local key, _, _, second, copied_ms = group.keys[i], struct.unpack(PROOF_FORMAT, proof)
            local idle, seconds = idle_seconds(key), math.floor((now_ms - copied_ms) / 1000)
            if idle and idle >= seconds - TOUCH_SLACK_SECONDS then assume_clock_second(key, second) end
        end
    end
end

-- Returns nil if it cannot tell.
local function is_as_copied(key, proof)
    local kind, idle_then, _, copied_ms, forks_then = struct.unpack(PROOF_FORMAT, proof)
    if kind ~= PROOF_BY_CLOCK then
        local value = call('DUMP', key)
        return value and summary_of(value, call('PEXPIRETIME', key)) == string.sub(proof, PROOF_SIZE + 1)
    end
    if forks() ~= forks_then then return nil end
    local idle = idle_seconds(key)
    local drift = idle and math.abs(idle - idle_then - (now_ms - copied_ms) / 1000)
    return drift and drift < math.min(idle_then / 2, MOST_CLOCK_LAG_SECONDS)
end

-- Returns the key's bytes if it may go, which are 0 if copy.lua has measured it.
local function clear(key, proof, row)
    if not proof then return estimate_bytes(key) end
    local is_same = is_as_copied(key, proof)
    if is_same == nil then noted[#noted + 1] = row end
    return is_same and 0
end

local function delete_in(group)
    if least_counter > 0 and read_counter(group.stamps) < least_counter then return end
    local doomed, doomed_count, is_doomed, droppable, droppable_count = {}, 0, {}, {}, 0
    allow_for_touches(group)
    each_stale_key(group, function(key, stamp, i)
        if is_doomed[key] then return keep(KEPT_GONE) end -- SCAN can list a key twice
        local row = group.offset + i - 1
        local bytes = clear(key, group.details[i], row)
        if not bytes then return end
        taken[taken_count + 1 + TAKEN_ROW], taken[taken_count + 1 + TAKEN_BYTES] = row, bytes
        taken_count, doomed_count = taken_count + 1 + TAKEN_BYTES, doomed_count + 1
        doomed[doomed_count], is_doomed[key] = key, true
        if records_changes then changed[#changed + 1] = key end
        if stamp and may_drop_stamp(select(2, unpack_stamp(stamp)), now_ms) then
            droppable_count = droppable_count + 1
            droppable[droppable_count] = key
        end
    end)
    if doomed_count > 0 then call('UNLINK', unpack(doomed)) end
    drop_stamps(group.stamps, droppable)
end

-- Where changes cannot be recorded just now, which is while the feed's slot moves, none is made.
keep(KEPT_MOVING, each_group(7, feed and delete_in or function(group) keep(KEPT_MOVING, #group.keys) end))
if feed then feed_append(feed, changed) end
return answer(0)
