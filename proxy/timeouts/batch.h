/* batch.h: merges the rows that one loop turn has for a partition into one script call, keeping their order.
 * Only rows for the same script share a call: a CANCEL would lift Redis's memory check for a SET behind it.
 */
#pragma once

#include "timeouts/partition.h"

/* Returns the words to append one row to. The script replies as run_rows in rows.lua does. `done` gets the
 * row's result or the whole call's error, and never before this returns. */
struct words *batch_add_row(struct partition *partition, struct script *script, own_done done, void *context);

/* Sends the partition's rows now, so that a call of another kind keeps its place behind them. */
void batch_send(struct partition *partition);
