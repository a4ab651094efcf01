/* monitor.h: telling this proxy's own work from clients' commands in the output of MONITOR.
 * It goes by what a client cannot imitate, so that no client can hide a command from an audit. */
#pragma once

#include "base/slice.h"

/* `in_script` carries over from line to line: the commands that a hidden script calls are hidden too. */
bool monitor_hides(struct slice line, bool *in_script);
