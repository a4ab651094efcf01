-- Reads stale keys for the archive, until it has a step's worth of bytes.
-- Returns the first row that it put off or -1, how many keys were too large, and for each of the others
-- {row, fingerprint, expiry, value}.
--#include "lifecycle/stale.lua"
local bytes_left, too_large, dumps = 64 * 1024, 0, {}
local first_put_off

each_stale_group(function(group, places, stamps)
    for _, i in ipairs(places) do
        local key, row = group.keys[i], group.offset + i - 1
        if bytes_left <= 0 then
            first_put_off = first_put_off or row
        elseif is_too_large(key) then
            too_large = too_large + 1
        else
            local fingerprint, expires_at, value = dump(key, stamps[i])
            if value and #value > max_size then
                too_large = too_large + 1
            elseif value then
                dumps[#dumps + 1] = {row, fingerprint, expires_at, value}
            end
            bytes_left = bytes_left - #(value or '') - 512
        end
    end
end)
return {first_put_off or -1, too_large, dumps}
