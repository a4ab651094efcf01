/* control.h: what an operator sees of passes, and how they are ended: the log line, LCN STATUS, LCN STOP. */
#pragma once

#include "lifecycle/pass.h"

/* Logs and counts a pass that has ended, and keeps its summary for LCN STATUS. */
void control_record(const struct pass *pass);
/* Answers every LCN STOP, unless a pass that was told to stop is still running. */
void control_answer_stoppers(void);
