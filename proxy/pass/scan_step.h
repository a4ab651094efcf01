/* scan_step.h: one read-only step through the stamps, which may cover several slots of one node. */
#pragma once

#include "pass/walk.h"

enum {
    STEP_NAME_BYTES = 262144, /* a step ends once it has met this much in names */
};

struct position position_first(void);
void position_leave_slot(struct position *position);

/* What a step reports besides keys. */
struct scan_result {
    struct position next;
    bool slot_unsettled; /* next.slot is migrating, or not on the node that was asked */
    int64_t checked, damaged;
    int64_t counter; /* 0 in a Cluster */
};

/* Which keys a step asks after. It takes one that it does not ask after to exist. */
enum presence {
    PRESENCE_OF_NONE,
    PRESENCE_OF_FOUND, /* those within the limits */
    PRESENCE_OF_ALL,
};

struct scan_step_terms {
    struct limits limits;
    int64_t count; /* about how many stamps to look at */
    enum presence presence;
    bool wants_numbers;
};

struct control_call scan_step_call(struct node *node, int db, const struct position *from,
                                   struct scan_step_terms terms);
/* Reads all stamps of an unsettled slot, wherever they are, and wants their numbers. Its keys may be on
 * another node, so it cannot tell whether they exist, and finds none if their idle times matter. */
struct control_call scan_step_call_unsettled(int db, int slot, const struct limits *limits);

/* Adds the keys within the limits to `found`, and those that do not exist to `gone`, unless it is NULL. The
 * proxy's own keys are left out. */
struct scan_result scan_step_read(const redisReply *reply, const struct position *from, struct batch *found,
                                  struct batch *gone);
