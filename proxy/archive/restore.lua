-- Brings back archived keys that do not exist, each with a new stamp, so that no rule takes it again at once.
-- KEYS: the stamps, then the keys. ARGV: 1 for a dry run, then for each key its expiry, its value, and 1 if
-- it is under no-stamp. Returns the keys, how many values Redis refused, and the error that ended it or
-- nothing.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local stamps, is_dry_run = KEYS[1], ARGV[1] == '1'
local restored, refused, stamp = {}, 0, nil

for i = 2, #KEYS do
    local key, expiry, value, is_exempt = KEYS[i], ARGV[3 * i - 4], ARGV[3 * i - 3], ARGV[3 * i - 2] == '1'
    if (expiry == '0' or tonumber(expiry) > now_ms) and call('EXISTS', key) == 0 then
        -- RESTORE must be the script's first write, or a full Redis would not refuse it.
        local reply = is_dry_run or redis.pcall('RESTORE', key, expiry, value, 'ABSTTL')
        if not is_error(reply) then
            restored[#restored + 1] = key
        elseif string.find(reply.err, 'payload') or string.find(reply.err, 'Bad data') then
            refused = refused + 1
        else
            return {restored, refused, reply.err}
        end
        if not is_dry_run and not is_error(reply) and is_exempt then
            drop_stamps(stamps, {key})
        elseif not is_dry_run and not is_error(reply) then
            stamp = stamp or pack_stamp(take_number(stamps, now_us), now_ms)
            write_stamps(stamps, {key}, {stamp})
        end
    end
end
return {restored, refused}
