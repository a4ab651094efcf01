/* listing.h: TIMEOUT LIST and TIMEOUT COUNT, which span all partitions of a database. */
#pragma once

#include "relay/request.h"

void listing_list(struct request *request);
void listing_count(struct request *request);
