--#include "upstream/prelude.lua"
-- Looks at a database as clients see it. KEYS are the proxy's own. ARGV[1] asks for the number of the other
-- keys ('count'), for the number of the proxy's ('own'), or for a random one of the others ('pick').
local own = call('EXISTS', unpack(KEYS))
if ARGV[1] == 'own' then return own end
if ARGV[1] == 'count' then return call('DBSIZE') - own end

local is_own = {}
for _, key in ipairs(KEYS) do is_own[key] = true end
-- RANDOMKEY deletes the expired keys that it meets, so the count is taken anew each time.
while call('DBSIZE') > own do
    local key = call('RANDOMKEY')
    if not is_own[key] then return key end
end
return false
