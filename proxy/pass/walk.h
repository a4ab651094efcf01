/* walk.h: a pass's way through one database on one master, and what its steps may do.
 *
 * A step is a chain of calls, or of any other waits, that ends in walk_advance, walk_fail or walk_end. A step
 * that fails is taken again from its first call, which must only read, so nothing of unknown outcome is ever
 * sent twice. Every call is timed (pace.h). That sets the size of the next step and, if no client waits for
 * the pass, the pause before it. */
#pragma once

#include "pass/batch.h"
#include "pass/pace.h"
#include "pass/pass.h"

typedef void (*walk_action)(struct walk *walk);
/* Never gets an error. */
typedef void (*walk_reader)(struct walk *walk, const redisReply *reply);

enum {
    PERMIT_MS = 2000,
};

enum walk_state {
    WALK_STARTING, /* its snapshot has been asked for */
    WALK_QUEUED,   /* behind another database of its node */
    WALK_RUNNING,
    WALK_ENDED,
};

/* How far a walk has come. A kind with a source of its own gives the fields before `finished` their meaning.
 */
struct position {
    int slot;       /* NO_SLOT outside a Cluster */
    int64_t cursor; /* in that slot's hash */
    bool finished;
};

/* What lasts until the step ends, and is zeroed before the next. */
struct step {
    struct position reached;
    int64_t checked;
    struct batch keys;
    struct batch carried; /* what one call leaves for a later one, besides the keys */

    /* The rest is this folder's own. */
    const struct stage *stage;
    struct batch *staged;
    const struct listing *listing;
    walk_action after_listing;
    bool has_listed;     /* its first call is answered */
    size_t listed_bytes; /* in that answer */
    int64_t longest_call_us;
};

struct walk {
    struct pass *pass;
    struct node *node; /* NULL if its calls go where their slots are */
    int db;
    void *own; /* the kind's, zeroed at the start */
    enum walk_state state;
    struct snapshot snapshot; /* from the start of the pass */
    struct position position;
    struct step step;
    int64_t step_size; /* how many keys a step should ask its source for */
    int64_t checked;
    int failures; /* of steps in a row */
    int64_t answered_at_us;
    int64_t permit_until_ms; /* see walk_permit */

    /* A step may set these. */
    int64_t size;         /* how many there are to check, for its progress. At first, the database's keys */
    int64_t time_percent; /* 0 for a part of sweep-time-percent; else the walk has this share for itself */

    /* The rest is this folder's own. */
    bool is_paced; /* it runs with no client waiting for it */
    struct pace_account own_account;
    int calls_being_timed; /* the walk's memory outlives walk_free until there is none */
    walk_reader reader;    /* of the last call */
    struct timer *pause;
    walk_action after_pause, after_permit;
    bool owes_pause; /* whose length is not yet known */
    int64_t first_pause_us;
    bool *slots; /* in a Cluster, whether each has been at rest on the node since the walk began */
    int64_t slots_checked_us;
    bool saw_its_slots; /* it reached the end of its keys, and was not ended before */
    struct walk *next;
};

/* For the steps of each kind of pass. The walk may be freed before any of these returns. */

/* Adds the next keys of the database to step.keys, notes how far the step has reached, and goes on with
 * `then`. Each key that exists throughout the pass comes at least once, even if its slot moves. */
void walk_list_keys(struct walk *walk, walk_action then);
/* The same by another read-only script, which may leave keys out. Its arguments are SCAN's cursor and count,
 * then its terms. It returns the next cursor, the keys, and how many of the clients' keys it looked at. */
struct listing {
    struct script *script;
    void (*add_terms)(const struct walk *walk, struct words *words);
};
void walk_list_keys_by(struct walk *walk, const struct listing *listing, walk_action then);
/* Sends a call to the walk's database, on the walk's node unless it names another. An error goes to
 * walk_fail, and a pass that is stopping sends nothing. A walk has one such call in flight at a time. */
void walk_send(struct walk *walk, struct control_call *call, walk_reader reader);
/* Goes on once the pass is known not to be stopped, with the shared state as it is now. A script that deletes
 * must refuse to when its node's clock is past walk->permit_until_ms: LCN STOP waits that long at most for a
 * proxy that does not answer. */
void walk_permit(struct walk *walk, walk_action then);
/* Goes on after the pause that the node is owed. */
void walk_pause(struct walk *walk, walk_action action);
/* Ends the step, and takes the next from where it has reached. */
void walk_advance(struct walk *walk);
/* Takes the step again, or ends the walk with this error. */
void walk_fail(struct walk *walk, const char *error);
void walk_end(struct walk *walk);

/* Putting a batch through a script. That takes several calls if one would keep Redis too long. */
struct stage {
    struct script *script;
    bool writes;
    bool follows_keys; /* to their node, which they must all share, rather than the walk's */
    /* If set, adds the arguments that come before the keys. */
    void (*add_terms)(const struct walk *walk, struct words *words);
    /* Runs for each call, while the batch still starts with that call's keys. */
    walk_reader read;
    /* Runs once the batch is empty. */
    walk_action then;
};

void stage_run(struct walk *walk, const struct stage *stage, struct batch *batch);
/* Where the stage's next call goes. The batch must not be empty. */
struct node *stage_node(const struct walk *walk, const struct stage *stage, const struct batch *batch);

/* For this folder */

/* Asks for the snapshot. */
struct walk *walk_new(struct pass *pass, struct node *node, int db);
void walk_run(struct walk *walk);
/* Takes a walk back to the start of its source. It pauses that long before its first step. */
void walk_queue_again(struct walk *walk, int64_t pause_us);
/* Cuts a pause short. */
void walk_wake(struct walk *walk);
void walk_free(struct walk *walk);

/* Ends a walk that has reached the end of its source, once it is known which slots it has seen whole. */
void keys_finish_walk(struct walk *walk);
/* For a pass whose walks have all ended. Queues them again, and says so, if slots remain to be seen. */
bool keys_walk_moved_slots(struct pass *pass);
/* Counts the slots and keys that were left alone, and frees pass->coverage. */
void keys_end_coverage(struct pass *pass);
