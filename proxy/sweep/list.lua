-- SCAN, leaving out the keys whose stamps rule them out. A sweep that finds little spends its time here.
-- ARGV: the cursor, the count, the stamps, and the limits on a stamp: above, below and written by.
-- Returns the next cursor, the keys, and how many of the clients' keys it looked at.
--#include "upstream/prelude.lua"
--#include "stamp/format.lua"
--#include "pass/pace.h"
local cursor, wanted, stamps = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local above, below, written_by_ms = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local found, count, checked, bytes = {}, 0, 0, 0

-- A damaged stamp is passed on, so that it is counted.
local function sift(keys)
    local values = read_stamps(stamps, keys)
    for i = 1, #keys do
        local key, value = keys[i], values[i]
        bytes = bytes + #key
        if value then
            local lcn, written_ms = unpack_stamp(value)
            if not lcn or (lcn < below and lcn > above and written_ms <= written_by_ms) then
                count = count + 1
                found[count] = key
            end
        elseif string.find(key, OWN_PREFIX, 1, true) == 1 then
            checked = checked - 1
        end
    end
    checked = checked + #keys
end

-- A name may take megabytes, so pages start small and grow only while the names stay short.
local page_size = PACE_FIRST_STEP_SIZE
repeat
    page_size = math.min(page_size, wanted)
    local page = call('SCAN', cursor, 'COUNT', page_size)
    sift(page[2])
    cursor, wanted, page_size = page[1], wanted - math.max(page_size, #page[2]), page_size * 8
until cursor == '0' or wanted <= 0 or bytes >= PACE_STEP_BYTES
return {cursor, found, checked}
