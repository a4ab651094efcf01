/* periodic.h: all work that recurs by the clock or after each health check. The table is in periodic.c. */
#pragma once

#include "settings/settings.h"

/* A process that serves no clients, as for --purge, runs only the rows that keep it in touch with Redis. */
void periodic_start(enum run_mode mode);
