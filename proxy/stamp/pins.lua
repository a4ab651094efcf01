-- Renews and releases pins. KEYS: the stamps. ARGV: for each pin its key, its holder, whether it is still
-- held, and whether the key may have been written since its stamp.
--#include "upstream/prelude.lua"
--#include "stamp/format.lua"
local stamps = KEYS[1]
local now_ms, now_us = read_clock()
lift_memory_check(stamps)
for i = 1, #ARGV, 4 do
    local key = ARGV[i]
    set_pin(stamps, key, ARGV[i + 1], ARGV[i + 2] == '1', now_ms)
    local last = ARGV[i + 3] == '1' and read_stamp(stamps, key)
    if last then
        -- Waiting takes no new number, which would make all other keys look older to LAG.
        local lcn = in_cluster(stamps) and math.max(now_us, last) or read_counter(stamps)
        renew_in_place(stamps, {key}, {pack_stamp(lcn, now_ms)})
    end
end
