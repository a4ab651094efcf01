/* handling.h: what one of Redis's commands needs from the relay. The rows are in serve/table.c. */
#pragma once

#include "base/buffer.h"

struct request;

enum handling_flag {
    HANDLING_ALONE = 1 << 0, /* it starts after the client's earlier replies, and holds back later commands */
    HANDLING_DEDICATED = 1 << 1,       /* it needs a connection of the client's own */
    HANDLING_BRIEF = 1 << 2,           /* so briefly that the connection need not bear the client's name */
    HANDLING_NO_INLINE_STAMP = 1 << 3, /* after it, a stamp on that connection would disturb the client */
    HANDLING_BLOCKS = 1 << 4,
    HANDLING_WRITES_LATE = 1 << 5, /* after blocking it may write a key that nothing has stamped meanwhile */
    HANDLING_STATEFUL = 1 << 6, /* later commands count on it, so if it cannot be sent the client is closed */
    HANDLING_IMMEDIATE = 1 << 7, /* it is not queued after MULTI */
    HANDLING_FLUSHES = 1 << 8,
    HANDLING_ANY_ARITY = 1 << 9,     /* Redis acts on it even if it has the wrong number of words */
    HANDLING_TUNNELS = 1 << 10,      /* after it, replies no longer match commands */
    HANDLING_BEGINS_WHOLE = 1 << 11, /* MULTI */
    HANDLING_ENDS_WHOLE = 1 << 12,   /* EXEC */
    HANDLING_INLINE_VERB = 1 << 13,  /* a verb whose script goes among the client's plain commands */

    HANDLING_WITHOUT_REDIS = 1 << 22, /* the proxy answers it, during an outage too */
    HANDLING_VERB = 1 << 20,          /* it holds the place of a verb that waits for Redis */
    HANDLING_AWAITS_WRITES = 1 << 21, /* WAIT, which needs a write ahead of it on its connection */

    /* These only choose its connection or its moment. */
    HANDLING_SLOW = 1 << 14,      /* it may take long, so it shares a connection only with its like */
    HANDLING_MAY_TRAIL = 1 << 15, /* it must follow earlier writes, but later ones need not follow it */
    HANDLING_HARMLESS = HANDLING_SLOW | HANDLING_MAY_TRAIL,

    /* What it may leave on a connection, which is dirty from then until a reply proves otherwise. */
    HANDLING_SESSION = 1 << 16,      /* another user, database or protocol */
    HANDLING_TRANSACTION = 1 << 17,  /* an open transaction or a watch */
    HANDLING_SUBSCRIPTION = 1 << 18, /* subscriptions */
    HANDLING_PINS = 1 << 19,         /* state that cannot be undone, so its client keeps the connection */
    HANDLING_DIRTIES = HANDLING_SESSION | HANDLING_TRANSACTION | HANDLING_SUBSCRIPTION | HANDLING_PINS,
};

/* Takes Redis's reply in place of the client, and must see that the request is finished. A failure to reach
 * Redis arrives as an error reply. */
typedef void (*reply_handler)(struct request *request, struct slice reply);

/* Where a command without keys goes in a Cluster. */
enum reach {
    REACH_BY_TIPS, /* as the server's command table says, which also gives the merge */
    REACH_ONE_MASTER,
    REACH_ALL_MASTERS,
    REACH_LIVE_MASTERS, /* it does not wait for one that is down or hung */
    REACH_NONE,         /* it is refused, since one master's part would pass for the whole */
};

/* How several masters' replies become one. */
enum merge {
    /* If a master gave an error, the first error is the reply. */
    MERGE_FIRST,
    MERGE_SUM, /* this and the next two are of integers, or of arrays place by place */
    MERGE_LEAST,
    MERGE_MOST,
    MERGE_TEXTS,
    MERGE_CONCATENATE,
    MERGE_UNION,
    MERGE_SUBSCRIBERS, /* PUBSUB NUMSUB */
    MERGE_SPIKES,      /* LATENCY LATEST */
    MERGE_HISTORY,     /* LATENCY HISTORY */
    MERGE_HISTOGRAMS,  /* LATENCY HISTOGRAM */
    MERGE_LOG,         /* the newest entries, as many as the command's third word asks for */

    /* These give an error only if all masters did. */
    MERGE_ANY_SUCCESS,
    MERGE_RUNNING_SCRIPT, /* FUNCTION STATS of the master that is busy, if one is */
    MERGE_INFO,           /* one master's, with the counts of all */
};

struct spreading {
    enum reach reach;
    enum merge merge;
    void (*start)(struct request *request); /* if it covers the masters in a way of its own */
    bool in_transaction;                    /* whether it may be queued after MULTI, for that master alone */
};

struct handling {
    const char *name;
    unsigned flags;
    void (*start)(struct request *request); /* in place of forward_request, unless it is queued after MULTI */
    reply_handler on_reply;
    /* Runs first, after MULTI too. It may rewrite the command, or finish the request and return false. */
    bool (*prepare)(struct request *request);
    bool (*applies)(struct args args); /* if it says no, the command needs no care */
    struct spreading cluster;
};
