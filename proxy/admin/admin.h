/* admin.h: the PROXY verb and the metrics endpoint, as the rest of the program sees them. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* False, after logging why, if the metrics address cannot be bound. */
MUST_CHECK bool admin_start(void);
/* Makes /healthz fail from now on, for shutdown. */
void admin_stop(void);
