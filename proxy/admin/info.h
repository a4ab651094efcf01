/* info.h: the metrics in the format of INFO. `asked` names sections; none means all. */
#pragma once

#include "base/buffer.h"
#include "tasks/tasks.h"

/* False if a section is unknown, and `error` then lists the known ones. */
MUST_CHECK bool info_check(struct args asked, struct buffer *error);
bool info_wants(struct args asked, const char *section);
void info_write(struct args asked, const struct task_counts *counts, struct buffer *out);
