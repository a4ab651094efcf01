-- How much memory a key takes, without touching it and in less time than its DUMP would take.
-- luacheck: push ignore 211
-- MEMORY USAGE multiplies the size of the first few elements, so a huge tail can hide behind a small head.
-- But no element takes under 8 bytes. A small estimate has therefore seen them all, and one within the limit
-- bounds their number, so that all can then be looked at.
local SAMPLES, EXACT_BELOW_BYTES = '512', 4096
local can_measure = true

-- Redis's quick estimate, or false if the key is gone. Some hosted servers give none, which counts as 0.
local function estimate_bytes(key)
    if can_measure then
        local bytes = redis.pcall('MEMORY', 'USAGE', key, 'SAMPLES', SAMPLES)
        if type(bytes) ~= 'table' then return bytes end
        can_measure = false
    end
    return redis.call('EXISTS', key) == 1 and 0
end

-- Returns the bytes of a key that exists, or nil if they are more than `max_size`.
local function measure(key, max_size, estimate)
    local bytes = estimate or estimate_bytes(key) or 0
    if bytes >= EXACT_BELOW_BYTES and bytes <= max_size then
        bytes = redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '0')
    end
    return bytes <= max_size and bytes or nil
end
-- luacheck: pop
