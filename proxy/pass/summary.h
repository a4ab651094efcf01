/* summary.h: new code uses pass.h. */
#pragma once

#include "pass/pass.h"

#define summary_of_last_command() pass_last_line(false)
#define summary_of_last_background() pass_last_line(true)
