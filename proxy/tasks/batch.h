/* batch.h: merges rows for a partition into one script call, keeping their order. A batch leaves at the end
 * of the loop turn, unless an earlier one is unanswered: so a busy Redis gets fewer calls. A full one does
 * not wait for that, except in a Cluster, where a redirect could let it overtake.
 *
 * Only rows for one action share a call: a CANCEL would lift Redis's memory check for a SET behind it. */
#pragma once

#include "tasks/partition.h"

/* A call of actions.lua, to which more keys and then the action and its rows may be added. */
struct control_call task_batch_call(struct partition_key where);

/* Returns the words to append one row to. `action` is a constant. `done` gets the row's result or the whole
 * call's error, and never before this returns. */
struct words *task_batch_add_row(struct partition *partition, const char *action, control_done done,
                                 void *context);

/* Outside a Cluster: sends the partition's rows now, so that a call of another kind stays behind them. */
void task_batch_send(struct partition *partition);
