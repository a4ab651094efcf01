-- SCAN, in pages that grow, so that a run of huge names ends it early. ARGV: the cursor and the count.
--#include "upstream/prelude.lua"
--#include "pass/pace.h"
local cursor, wanted = ARGV[1], tonumber(ARGV[2])
local keys, count, bytes, page_size = {}, 0, 0, PACE_FIRST_STEP_SIZE
repeat
    page_size = math.min(page_size, wanted)
    local page = call('SCAN', cursor, 'COUNT', page_size)
    cursor, page = page[1], page[2]
    for i = 1, #page do
        keys[count + i], bytes = page[i], bytes + #page[i]
    end
    count, wanted, page_size = count + #page, wanted - math.max(page_size, #page), page_size * 8
until cursor == '0' or wanted <= 0 or bytes >= PACE_STEP_BYTES
return {cursor, keys}
