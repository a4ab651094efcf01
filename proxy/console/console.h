/* console.h: the web console, at the setting `console`. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* False, after logging why, if its address cannot be bound. */
MUST_CHECK bool console_start(void);

/* Adds PROXY TRAFFIC, whose figures the overview draws. */
void traffic_start(void);
/* Periodic: takes one sample. */
void traffic_sample(void);
