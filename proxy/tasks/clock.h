/* clock.h: a guess at Redis's clock, for reading calendars. A script checks whatever rests on it. */
#pragma once

#include <stdint.h>

/* Takes the time that a reply has just brought. */
void redis_clock_note(int64_t unix_ms);
/* Until the first such reply, it is this machine's clock. */
int64_t redis_clock_guess_ms(void);
