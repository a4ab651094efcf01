-- Leaves a part of an answer for another proxy, or takes one out; see exchange.h. KEYS: the answers.
-- ARGV: the exchange's name, and the part if it is to be left. Returns the part that was there, or ''.
--#include "upstream/prelude.lua"
local part = call('HGET', KEYS[1], ARGV[1])
-- With memory full, Redis refuses a script's writes only until it has made one.
if part or ARGV[2] then call('HDEL', KEYS[1], ARGV[1]) end
if ARGV[2] then call('HSET', KEYS[1], ARGV[1], ARGV[2]) end
return part or ''
