/* ticks.h: TIMEOUT TICKS, which shows when a CRON expression would fire and sets nothing. */
#pragma once

#include "verb/verb.h"

void timeout_ticks(struct request *request);
