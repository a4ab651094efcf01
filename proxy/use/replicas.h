/* replicas.h: asking a master's replicas when its keys were last read there. Each has an idle clock of its
 * own.
 *
 * They are those that sweep-replicas names, or else those that the master lists, and their replicas in turn.
 * One that cannot be asked holds UNUSED-FOR on its master for as long as that lasts. */
#pragma once

#include "pass/batch.h"

/* Never runs before the call returns, unless there is no replica to ask. */
typedef void (*replicas_done)(void *context);

/* Finds the replicas by the master's INFO, and reads the state of their clocks. */
void replicas_look(struct node *master, struct slice info, replicas_done done, void *context);
/* Whether the last look is recent, and this INFO lists the same replicas. */
bool replicas_are_current(struct node *master, struct slice info);

/* These answer from the last look. */
size_t replicas_count(struct node *master);
struct node *replicas_at(struct node *master, size_t index);
/* NULL, or a sentence that names one which cannot be asked, the cause and the remedy. */
const char *replicas_problem(struct node *master);

enum replica_reading {
    READ_TO_JUDGE,  /* the latest time at which the key may have been used there */
    READ_TO_COPY,   /* the time that is to be stored */
    READ_TO_REPORT, /* only reads that the replica has seen, whatever came before it loaded its keys */
};

/* Raises each row's used_ms to what its replicas say. One that fails becomes the master's problem. */
void replicas_ask(struct node *master, int db, struct batch *keys, enum replica_reading reading,
                  replicas_done done, void *context);

/* survey.lua, which the same question to a master takes. */
extern struct script survey_script;
