/* endpoint.h: /metrics, /healthz and /livez over HTTP. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Does nothing unless `metrics` is set. False, after logging why, if its address cannot be bound. */
MUST_CHECK bool endpoint_start(void);
