/* list.h: TIMEOUT LIST. Each partition is read in pages, so that Redis is never held up, and the pages are
 * merged here. */
#pragma once

#include "relay/request.h"

void list_tasks(struct request *request);
