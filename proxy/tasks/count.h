/* count.h: TIMEOUT COUNT. Where the sizes of the sorted sets do not answer it, it is a search. */
#pragma once

#include "verb/verb.h"

void timeout_count(struct request *request);
