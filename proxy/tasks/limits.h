/* limits.h: the bounds of a task's times, within which Lua's numbers stay exact. */
#pragma once

#define LATEST_DEADLINE_MS 253402300799999 /* the end of the year 9999 */
#define LONGEST_DELAY_MS 3153600000000     /* 100 years */
