/* writers.h: who writes which family of keys. A family is a glob such as user:*:cart, as in LCN REPORT. */
#pragma once

#include "admin/ranking.h"
#include "verb/verb.h"

void writers_count(const struct request *request, struct slice key, uint64_t weight);
struct ranking *writers_ranking(void);
/* Encodes a writer's map, all but the count at its end. */
void writers_write(const struct ranked *writer, int protocol, struct buffer *out);
