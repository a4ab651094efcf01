/* keys.h: what the rest of this folder needs of the keys as a source. A step uses walk_list_keys. */
#pragma once

#include "pass/walk.h"

/* Ends a walk that has reached the end of its source, once it is known which slots it has seen whole. */
void keys_finish_walk(struct walk *walk);
/* For a pass whose walks have all ended. Queues them again, and says so, if slots remain to be seen. */
bool keys_walk_moved_slots(struct pass *pass);
/* Counts the slots and keys that were left alone, and frees pass->coverage. */
void keys_end_coverage(struct pass *pass);
