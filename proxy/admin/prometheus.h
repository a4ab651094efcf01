/* prometheus.h: the metrics in Prometheus's text format. */
#pragma once

#include "base/buffer.h"
#include "tasks/tasks.h"

void prometheus_write(const struct task_counts *counts, struct buffer *out);
