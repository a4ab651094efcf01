/* sampling.h: PROXY HOTKEYS and PROXY WRITERS, which count the keys of a sample of all commands.
 *
 * The first thousand keys of each second are all counted. After that the gap between samples grows with the
 * load, and each sample stands for its gap. So light traffic is counted exactly, and the cost of heavy
 * traffic stays at a few thousand samples a second. */
#pragma once

#include "verb/verb.h"

/* How many commands it is to the next sample. */
extern uint64_t sampling_countdown;

void sampling_take(const struct request *request, const struct command *command, struct args args);

static inline void sampling_note_start(const struct request *request, const struct command *command,
                                       struct args args)
{
    if (--sampling_countdown == 0)
        sampling_take(request, command, args);
}

void sampling_run_hotkeys(struct request *request);
void sampling_run_writers(struct request *request);
