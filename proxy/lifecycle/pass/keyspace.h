/* keyspace.h: how a step begins in a pass that goes through the keys themselves, stamped or not. */
#pragma once

#include "lifecycle/pass/walk.h"

/* Asks for the next keys. The reader must pass the reply to keyspace_read. */
void keyspace_list(struct walk *walk, walk_reader reader);
/* Adds to the step those of them that the pass's options cover. */
void keyspace_read(struct walk *walk, const redisReply *reply);
