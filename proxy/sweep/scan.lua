-- For LCN SCAN: the numbers of keys whose slot is moving, read where its stamps are just now.
-- KEYS: the stamps. ARGV: the limits on a stamp (above, below and written by), then the keys.
-- Returns for each key its number, or -1 if its stamp is not within the limits.
--#include "upstream/prelude.lua"
--#include "stamp/format.lua"
local above, below, written_by_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local numbers = {}
for i = 4, #ARGV do
    local lcn, written_ms = read_stamp(KEYS[1], ARGV[i])
    numbers[i - 3] = lcn and lcn > above and lcn < below and written_ms <= written_by_ms and lcn or -1
end
return numbers
