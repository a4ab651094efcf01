/* stored.h: numbers in what the scripts store. They are here because a Lua script may have only 200 local
 * variables, and a constant from a header takes none. */
#pragma once

/* A queue's summary and a partition's census (queues.lua) are arrays that start with these counts. */
enum {
    SCHEDULED = 1,
    WAITING, /* delivered, and its copy may still be in the queue */
    RUNNING,
    RETRYING,
    BURIED,
    EPOCH,
};

/* The rest of a summary. */
enum {
    PAUSED = 7, /* 0 or 1 */
    KIND,       /* the letter of the target last pushed to, or '' */
    FILLED_AT,  /* when a push last found the list empty */
    MOVED_AT,   /* when one last found it shorter than the push before had left it */
    LENGTH,     /* as the last push left it */
    SENT_AT,    /* in a partition of a Cluster, the last delivery to a queue that may still exist, or 0 */
};

/* The rest of a census. */
enum {
    RECOUNTED_AT = 7,
    PLACE, /* only while a recount runs: a sorted set, a score and an id */
};

/* A delivered task's `stage`; see store.lua. */
enum {
    LEASED = 1,
    BACKING_OFF,
};

/* The first letters of the entries in ledger.lua. */
#define WAITING_COPY "w"
#define PARKED_TASK "p"
#define TICKETS "l"
