-- Looks up the keys of a reader's page. ARGV: runs of a stamps hash, a count and that many keys.
-- Returns for each key its LCN, or 0, and then 1 if it exists, 0 if not, or -1 if its slot is moving or gone.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"

-- While a slot moves, a key and its stamp may be on different nodes, so each is then asked for apart: the LCN
-- with the stamps hash in KEYS and the key in ARGV, and whether it exists with the key in KEYS.
if KEYS[1] and ARGV[1] then return read_stamp(KEYS[1], ARGV[1]) or 0 end
if KEYS[1] then return call('EXISTS', KEYS[1]) end

local reply, count, at = {}, 0, 1
while ARGV[at] do
    local stamps, last = ARGV[at], at + 1 + ARGV[at + 1]
    local keys, is_here = {unpack(ARGV, at + 2, last)}, serves(stamps)
    local values, missing = is_here and read_stamps(stamps, keys) or {}, is_here and missing_among(keys)
    for i = 1, #keys do
        reply[count + 1] = unpack_stamp(values[i]) or 0
        reply[count + 2] = not is_here and -1 or missing[keys[i]] and 0 or 1
        count = count + 2
    end
    at = last + 1
end
return reply
