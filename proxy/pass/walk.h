/* walk.h: a pass's way through one database on one node. It has one call in flight, or waits for one thing.
 *
 * A step is a chain of calls that ends in walk_advance. A step that fails is taken again from its first call,
 * which only reads, so nothing of unknown outcome is ever sent twice. Every call is timed (pace.h). That sets
 * the size of the next step and, if no client waits for the pass, the pause before it. */
#pragma once

#include "pass/pace.h"
#include "pass/pass.h"
#include "pass/scan_step.h"

typedef void (*walk_action)(struct walk *walk);
/* Never gets an error. */
typedef void (*walk_reader)(struct walk *walk, const redisReply *reply);

enum walk_state {
    WALK_STARTING, /* its snapshot has been asked for */
    WALK_QUEUED,   /* behind another database of its node */
    WALK_RUNNING,
    WALK_ENDED,
};

/* What lasts until the step ends, and is zeroed before the next. */
struct step {
    struct position reached;
    int64_t checked;
    struct batch keys;
    struct batch carried; /* what one call leaves for a later one, besides the keys */

    const struct stage *stage; /* see stage.h */
    struct batch *staged;
    int64_t room; /* see commands/room.h */

    bool has_listed;     /* its first call is answered */
    size_t listed_bytes; /* in that answer */
    int64_t longest_call_us;
};

struct walk {
    struct pass *pass;
    struct node *node;
    int db;
    bool walks_stamps; /* rather than the keys; as its kind does, unless whoever adds it says otherwise */
    enum walk_state state;
    walk_action on_queued_or_ended;

    struct snapshot snapshot; /* from the start of the pass; only the counter is kept up to date */
    struct position position;
    int64_t checked;
    struct step step;
    int failures;      /* of steps in a row */
    int64_t step_size; /* how many keys or stamps a step's first call should ask for */

    /* 0 for a part of sweep-time-percent. A step may set it, to give the walk a share of its own. */
    int64_t time_percent;
    struct pace_account own_account;
    int calls_being_timed; /* the walk's memory outlives walk_free until there is none */
    bool is_paced;         /* it runs with no client waiting for it */

    walk_reader reader; /* these two are of the last call */
    int64_t answered_at_us;
    struct timer *pause;
    walk_action after_pause;
    bool owes_pause; /* whose length is not yet known */
    struct walk *next;
};

/* For the steps of each kind of pass. The walk may be freed before any of these returns. */

/* Sends a call to the walk's database, on the walk's node unless it names another. */
void walk_send(struct walk *walk, struct control_call *call, walk_reader reader);
/* Goes on after the pause that the node is owed. */
void walk_pause(struct walk *walk, walk_action action);
/* Ends the step, and takes the next from where it has reached. */
void walk_advance(struct walk *walk);
/* Takes the step again, or ends the walk with this error. */
void walk_fail(struct walk *walk, const char *error);
void walk_end(struct walk *walk);

/* For the runner */

/* Asks for the snapshot. */
struct walk *walk_new(struct pass *pass, struct node *node, int db, walk_action on_queued_or_ended);
void walk_run(struct walk *walk);
/* Cuts a pause short. */
void walk_wake(struct walk *walk);
void walk_free(struct walk *walk);

/* How many stamps or keys there were to check when the pass started. */
int64_t walk_size(const struct walk *walk);
