-- SCAN, in any database. ARGV: the cursor and the count.
--#include "upstream/prelude.lua"
return call('SCAN', ARGV[1], 'COUNT', ARGV[2])
