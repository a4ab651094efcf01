-- The log of changes inside the shared hash; see shared.h. Its fields are:
--     SECTION:NAME   an entry: the Unix milliseconds at which it lapses or 0, a space, and its value
--     head           a position, "BIRTH NUMBER TIME": when the hash was made, how many changes it has had,
--                    and when the last one was. The times, in microseconds, tell one history from another
--     #N             for the latest changes, by NUMBER modulo LOG_SIZE: the TIME, a space and the field
-- luacheck: push ignore 211
local LOG_SIZE = 128

local function log_field(number)
    return string.format('#%d', number % LOG_SIZE)
end

local function read_position(position)
    local birth, number, time = string.match(position, '^(%d+) (%d+) (%d+)$')
    return birth, tonumber(number), time
end

-- Returns the fields that were changed after `position`, up to `head`. Where the log cannot say, it returns
-- nil, and whether that is only because too much has changed since.
local function changes_between(shared, position, head)
    if position == head then return {} end
    local birth, first, time = read_position(position)
    local head_birth, last = read_position(head)
    if not birth or birth ~= head_birth or last <= first then return nil, false end
    if last - first >= LOG_SIZE then return nil, true end
    local slots, fields = {}, {}
    for number = first, last do slots[#slots + 1] = log_field(number) end
    for i, line in ipairs(redis.call('HMGET', shared, unpack(slots))) do
        local logged_time, field = string.match(line or '', '^(%d+) (.*)$')
        if not field or (i == 1 and logged_time ~= time) then return nil, false end
        if i > 1 then fields[i - 1] = field end
    end
    return fields
end

-- Whether any entry of these sections may differ from a copy at `position` (shared_position in C). `sections`
-- is a set, as {rules = true}. The script must be in database 0 and, in a Cluster, on the master of slot 0.
local function shared_has_changed(shared, position, sections)
    local fields = changes_between(shared, position, redis.call('HGET', shared, 'head') or '')
    for _, field in ipairs(fields or {}) do
        if sections[string.match(field, '^[^:]*')] then return true end
    end
    return not fields
end
-- luacheck: pop
