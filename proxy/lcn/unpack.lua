-- Makes packed stamps loose again where the change feed needs their names, as far as there is room.
-- ARGV: the memory, an enum names_kept, and groups of keys.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
--#include "lcn/names.lua"
local memory, names_kept = ARGV[1], tonumber(ARGV[2])
each_group(3, function(group)
    local keys, stamped, values = {}, {}, {}
    for _, key in ipairs(group.keys) do
        if needs_name(key, names_kept) then keys[#keys + 1] = key end
    end
    for i, value in ipairs((read_stamps(group.stamps, keys))) do
        if value then stamped[#stamped + 1], values[#stamped + 1] = keys[i], value end
    end
    if #stamped > 0 and take_stamp_room(memory, loose_bytes(group.stamps, stamped)) then
        remove_stamps(group.stamps, stamped)
        write_stamps(group.stamps, stamped, values)
    end
end)
return 0
