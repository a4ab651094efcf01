/* list.h: TIMEOUT LIST. Partitions are read in pages, so that Redis is never held up, and merged here. */
#pragma once

#include "verb/verb.h"

void timeout_list(struct request *request);
