-- SCAN for Celery's bindings; see struct listing. Redis matches them itself, and so gets further in a step.
--#include "upstream/prelude.lua"
local count = 2 * ARGV[2]
local page = call('SCAN', ARGV[1], 'MATCH', '*_kombu.binding.*', 'COUNT', count)
return {page[1], page[2], count}
