/* report_text.h: the tables of LCN REPORT. */
#pragma once

#include "base/buffer.h"
#include "lifecycle/commands/tally.h"

/* The tally must be sorted. With conditions, keys that have no stamp are mentioned only above the tables. */
void report_text_write(const struct tally *tally, bool has_conditions, struct buffer *out);
