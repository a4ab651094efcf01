-- A packed stamp has no name, and the change feed needs one to report that the key has expired or been
-- evicted.
--#include "lcn/tidy.h"

-- Takes an enum names_kept.
local function needs_name(key, names_kept)
    return names_kept == NAMES_OF_ALL or (names_kept == NAMES_OF_EXPIRING and call('PEXPIRETIME', key) >= 0)
end
