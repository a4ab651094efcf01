#include "tasks/clock.h"

#include "base/loop.h"

#include <time.h>

static int64_t noted_ms, noted_at_us;

void redis_clock_note(int64_t unix_ms)
{
    noted_ms = unix_ms;
    noted_at_us = clock_now_us();
}

int64_t redis_clock_guess_ms(void)
{
    if (noted_ms == 0)
        return (int64_t)time(NULL) * 1000;
    return noted_ms + (clock_now_us() - noted_at_us) / MILLISECOND_US;
}
