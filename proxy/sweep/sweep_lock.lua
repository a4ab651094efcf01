-- Takes, renews or gives back the sweep lock; see sweep_lock.h. KEYS: the stamps.
-- ARGV: the holder, the term in milliseconds or 0 to give it back, 1 if it is needed even where there are no
-- stamps, and the databases that it may be in.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
--#include "sweep/sweep_lock.h"
local NOTE = 'lease'
local stamps, holder, term_ms, is_needed = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'

local home, spare
for i = 4, #ARGV do
    select_db(ARGV[i])
    local kind = call('TYPE', stamps).ok
    local lock = kind == 'hash' and read_note(stamps, NOTE)
    local until_ms, name = string.match(lock or '', '^(%d+) (.*)$')
    -- A lock that ends more than a term from now dates from before the clock was set back.
    local left_ms = (tonumber(until_ms) or 0) - now_ms
    if name ~= holder and left_ms > 0 and left_ms <= term_ms then return LOCK_HELD_ELSEWHERE end
    if name == holder or (lock and term_ms > 0) then drop_note(stamps, NOTE) end
    if kind == 'hash' then
        home = home or ARGV[i]
    elseif kind == 'none' and (is_needed or in_cluster(stamps)) then
        spare = spare or ARGV[i]
    end
end
if not (home or spare) or term_ms == 0 then return LOCK_NOT_NEEDED end

select_db(home or spare)
write_note(stamps, NOTE, string.format('%.0f %s', now_ms + term_ms, holder))
return LOCK_TAKEN
