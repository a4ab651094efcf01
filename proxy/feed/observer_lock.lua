-- Takes, renews or gives up the lock of one master's observer. KEYS: the stamps hash that holds all of them.
-- ARGV: the lock's name, this proxy's, the term in ms or 0 to give it up, and 1 to make a missing lock.
-- A lock that is given up stays stored, which tells the next holder that there was a gap.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
--#include "feed/observer_lock.h"
local stamps, lock, me, term_ms = KEYS[1], 'observer:' .. ARGV[1], ARGV[2], tonumber(ARGV[3])
local until_ms, holder = string.match(read_note(stamps, lock) or '', '^(%d+) (%S+)')
if not holder and ARGV[4] ~= '1' then return OBSERVER_LOCK_ABSENT end

-- A lock that ends more than a term from now dates from before the clock was set back.
local left_ms, is_anothers = (until_ms or 0) - now_ms, holder and holder ~= me
if is_anothers and (term_ms == 0 or (left_ms > 0 and left_ms <= term_ms)) then
    return OBSERVER_LOCK_ELSEWHERE
end
write_note(stamps, lock, string.format('%.0f %s', now_ms + term_ms, me))
return is_anothers and OBSERVER_LOCK_TAKEN_OVER or OBSERVER_LOCK_HELD
