/* scan_cursor.h: the cursor of LCN SCAN, which is a position (scan_step.h) as one number. */
#pragma once

#include "pass/scan_step.h"

int64_t scan_cursor_of(const struct position *position);
struct position scan_cursor_position(int64_t cursor);
