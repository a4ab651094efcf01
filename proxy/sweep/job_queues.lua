-- Looks for the keys that would mark a job queue. ARGV: their names, and then 1 in a Cluster.
-- Returns for each that exists its place, its type and, if it is one of Celery's bindings, its members, or 0
-- if they cannot be read.
--#include "upstream/prelude.lua"
--#include "sweep/key_type.lua"
local RUN, MOST_MEMBERS, found, is_cluster = 50, 2000, {}, table.remove(ARGV) == '1'

local function members_of(name, key_type)
    if key_type ~= TYPE_SET or not string.find(name, '_kombu.binding.', 1, true) then return {} end
    local members = redis.pcall('SRANDMEMBER', name, MOST_MEMBERS)
    return (members.err or #members == MOST_MEMBERS) and 0 or members
end

-- Nearly all are missing, so one EXISTS settles a run. A Cluster must not get a call across slots.
for first = 1, #ARGV, RUN do
    local last = math.min(first + RUN - 1, #ARGV)
    if is_cluster or call('EXISTS', unpack(ARGV, first, last)) ~= 0 then
        for i = first, last do
            local key_type = type_of(ARGV[i])
            if key_type ~= TYPE_NONE then
                found[#found + 1] = {i - 1, key_type, members_of(ARGV[i], key_type)}
            end
        end
    end
end
return found
