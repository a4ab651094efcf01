-- What orphans_list.lua and orphans_drop.lua share. ARGV[1] is a time before the walk over the keys began.
--#include "pass/common.lua"
local before_ms = tonumber(ARGV[1])

-- The hash's layout, if the walk over the keys has seen every key that had an old entry in it.
local function unchanged_layout(stamps, salt)
    local layout = serves(stamps) and read_layout(stamps)
    return layout and layout.salt == salt and layout.backdated_ms < before_ms and layout
end

-- Whether the entry's key was last written and used before then. Otherwise it may have come since.
local function is_settled(bucket, at)
    local used_s = string.byte(bucket) == WIDE and struct.unpack('>I4', bucket, at + NARROW) or 0
    return struct.unpack('>I6', bucket, at + 14) < before_ms and used_s * 1000 < before_ms
end
