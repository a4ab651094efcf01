-- Moves the idle clocks of the KEYS, and changes nothing else.
--#include "upstream/prelude.lua"
local is_known, may_touch = pcall(redis.acl_check_cmd, 'TOUCH', KEYS[1])
if is_known and may_touch then return call('TOUCH', unpack(KEYS)) end

-- Any read moves the clock, even one that then fails for the key's type.
local cheapest_read = {list = 'LLEN', zset = 'ZCARD'}
for _, key in ipairs(KEYS) do
    local kind = call('TYPE', key).ok
    if kind == 'string' then
        call('GETRANGE', key, 0, 0)
    elseif kind ~= 'none' then
        local reply = redis.pcall(cheapest_read[kind] or 'HLEN', key)
        if type(reply) == 'table' and not string.find(reply.err, 'WRONGTYPE') then return reply end
    end
end
return #KEYS
