-- What the scripts of passes share.
--#include "stamp/format.lua"
-- luacheck: push ignore 211
local now_ms, now_us = read_clock()

local function is_error(reply)
    return type(reply) == 'table' and reply.err ~= nil
end

-- Whether the hash's slot is here and at rest: asking for a missing key fails in a slot that is migrating.
local function serves(stamps)
    if not in_cluster(stamps) then return true end
    local reply = redis.pcall('EXISTS', stamps .. ':absent')
    if is_error(reply) and string.find(reply.err, 'down') then error(reply) end
    return not is_error(reply)
end

-- The set of those keys that do not exist. Neighbours mostly agree, so one EXISTS settles a run of them.
local function missing_among(keys)
    local RUN, missing = 50, {}
    for first = 1, #keys, RUN do
        local last = math.min(first + RUN - 1, #keys)
        local existing = call('EXISTS', unpack(keys, first, last))
        if existing <= last - first then
            for i = first, last do
                if existing == 0 or call('EXISTS', keys[i]) == 0 then missing[keys[i]] = true end
            end
        end
    end
    return missing
end

-- For a script that starts in database 0 and visits others. Some hosted servers have no SELECT.
local selected = '0'
local function select_db(db)
    if db ~= selected then call('SELECT', db) end
    selected = db
end
-- luacheck: pop
