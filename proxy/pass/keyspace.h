/* keyspace.h: new code uses walk_list_keys, which also follows slots that move. */
#pragma once

#include "pass/keys.h"

void keyspace_list(struct walk *walk, walk_reader reader);
const redisReply *keyspace_page(struct walk *walk, const redisReply *reply);
void keyspace_read(struct walk *walk, const redisReply *reply);
