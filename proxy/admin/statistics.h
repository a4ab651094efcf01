/* statistics.h: every metric that the proxy reports, named once for both PROXY STATS and /metrics. */
#pragma once

#include "base/buffer.h"
#include "tasks/tasks.h"

#include <stdbool.h>

/* The metrics in the format of INFO. `asked` names sections; none means all. */

/* False if a section is unknown, and `error` then lists the known ones. */
MUST_CHECK bool info_check(struct args asked, struct buffer *error);
bool info_wants(struct args asked, const char *section);
void info_write(struct args asked, const struct task_counts *counts, struct buffer *out);

/* /metrics, /healthz and /livez over HTTP. */

/* Does nothing unless `metrics` is set. False, after logging why, if its address cannot be bound. */
MUST_CHECK bool endpoint_start(void);
/* From now on the proxy counts as unhealthy, so that load balancers turn away. */
void endpoint_note_shutdown(void);
