-- How many of a partition's tasks are in the state that ARGV names.
--#include "tasks/context.lua"
return call('ZCARD', ({pending = PENDING, delivered = DELIVERED, dead = DEAD})[ARGV[1]])
