-- Enters the last key in the register of queues, if it exists. For a Cluster, where TIMEOUT SET cannot.
--#include "tasks/queues.lua"
note_delivery(KEYS[#KEYS])
write_queues()
return 0
