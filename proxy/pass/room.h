/* room.h: keeps ADOPT, IMPORT and SETTIME from filling Redis with stamps.
 *
 * Before each step writes to a master, that master is asked how far it is from 95% of its maxmemory, so what
 * applications write meanwhile counts too. The script (room.lua) adds only stamps that fit in that room. Once
 * some do not, the pass adds no more anywhere, but goes on counting so that its error can say what it needs.
 */
#pragma once

#include "pass/stage.h"

/* Part of the pass's state. Zeroed, nothing has been refused. */
struct shortfall {
    int64_t keys, bytes;
    int64_t growth_bytes; /* that the largest hash needs for a moment, when its table grows */
    char *said;           /* the pass's error, if that is about room */
};

/* Like stage_run, for a stage whose script includes room.lua. The batch is the step's keys. */
void room_run(struct walk *walk, const struct stage *stage);
/* Adds the argument that room.lua takes, which must be the first. */
void room_add_term(const struct walk *walk, const struct shortfall *shortfall, struct words *words);
/* Takes what room_report() returned. */
void room_read(struct walk *walk, struct shortfall *shortfall, const redisReply *report);
