-- Redis does not say in which database an observed key changed. This finds those in which each key exists or
-- has a stamp. ARGV: a stamps hash and a key, for each key.
-- Returns a database and a key's index, for each find.
-- A key whose slot is moving cannot be looked at, and counts as found.
--#include "upstream/prelude.lua"
--#include "stamp/format.lua"
local finds, keyspace = {}, redis.pcall('INFO', 'keyspace')
-- The managed services that forbid INFO in a script have only database 0.
for db in string.gmatch(type(keyspace) == 'string' and keyspace or 'db0:', 'db(%d+):') do
    if db ~= '0' then call('SELECT', db) end
    for i = 1, #ARGV, 2 do
        local stamps, key = ARGV[i], ARGV[i + 1]
        local is_found = redis.pcall('EXISTS', key) ~= 0
        if not is_found then
            local could_look, lcn = pcall(read_stamp, stamps, key)
            is_found = not could_look or lcn
        end
        if is_found then
            finds[#finds + 1] = tonumber(db)
            finds[#finds + 1] = (i - 1) / 2
        end
    end
end
return finds
