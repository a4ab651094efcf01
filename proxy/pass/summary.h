/* summary.h: the one line that a pass leaves behind, in the log and for LCN STATUS. */
#pragma once

#include "pass/pass.h"

/* Logs and counts a pass that has ended. */
void summary_record(const struct pass *pass);

/* Empty before the first. */
struct slice summary_of_last_command(void);
struct slice summary_of_last_background(void);
