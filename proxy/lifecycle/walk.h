/* walk.h: a pass's way through one database on one node. It has one call in flight, or waits for one thing.
 *
 * A step is a chain of calls that ends in walk_advance. A step that fails is taken again from its first call,
 * which only looks, so nothing of unknown outcome is ever sent twice. */
#pragma once

#include "lifecycle/look.h"
#include "lifecycle/pass.h"

typedef void (*walk_action)(struct walk *walk);
/* Never gets an error. */
typedef void (*walk_reader)(struct walk *walk, const redisReply *reply);

enum walk_state {
    WALK_MARKING, /* its marks have been asked for */
    WALK_QUEUED,  /* behind another database of its node */
    WALK_RUNNING,
    WALK_ENDED,
};

struct walk {
    struct pass *pass;
    struct node *node;
    int db;
    enum walk_state state;
    struct marks marks; /* from the start of the pass; only the counter is kept up to date */
    struct position position;
    int64_t checked;

    /* Of the step under way. */
    struct position reached;
    int64_t checked_in_step;
    struct batch keys;
    struct batch others; /* stamps to drop, and then keys that are being archived */
    int64_t dumped_at_us;

    int failures; /* in a row */
    int64_t sent_at_us;
    walk_reader reader;
    walk_action then; /* after a pause or a listing */
    struct event *pause;
    struct walk *next;
};

void walk_start(struct pass *pass, struct node *node, int db);

/* Sends a call to the walk's database, on the walk's node unless it names another. */
void walk_send(struct walk *walk, struct own_call *call, walk_reader reader);
/* Goes on after the pause that the node is owed. */
void walk_pause(struct walk *walk, walk_action action);
/* Ends the step, and takes the next from `reached`. */
void walk_advance(struct walk *walk);
/* Ends the walk. It may be freed before these return. */
void walk_end(struct walk *walk);
void walk_fail(struct walk *walk, const char *error);

/* For kinds that walk the keys: fills `keys` with the next of them that pass MATCH. */
void walk_list_keys(struct walk *walk, walk_action then);

/* Cuts a pause short. */
void walk_wake(struct walk *walk);
/* These take the first of a pass's walks. */
double walk_share_done(const struct walk *walks);
void walk_free_all(struct walk *walks);
