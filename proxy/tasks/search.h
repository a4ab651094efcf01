/* search.h: finding tasks by filters, for SCAN, COUNT, CANCELALL and REQUEUEALL.
 *
 * A search walks each partition's hash of tasks in short steps. The script applies the filters. The proxy
 * then leaves out the tasks of queues that the client's user may not touch, and hands the rest to the
 * command. */
#pragma once

#include "base/gather.h"
#include "tasks/describe.h"
#include "tasks/rights.h"

struct search;

struct search_kind {
    bool reads;                /* it takes the right to read a queue too */
    bool paged;                /* it takes a cursor and COUNT, and replies with the next cursor and tasks */
    const char *default_state; /* if NULL, any */
    /* Adds to `total`, at once or after gather_expect on `step` through search_take_result. */
    void (*take)(struct search *search, struct found_task *task);
};

struct search {
    struct request *request;
    const char *state; /* the filter; NULL for any */
    int64_t total;
    struct gather step;

    /* The rest is search.c's own. */
    const struct search_kind *kind;
    struct slice pattern, queue;
    struct rights rights;
    size_t partition;
    int64_t cursor; /* HSCAN's, in that partition */
    int64_t budget; /* tasks still to examine */
    struct found_task *found;
    struct buffer shown;
    char *error;
};

/* Reads the filters, searches, and finishes the request with the total or the page. */
void search_start(struct request *request, const struct search_kind *kind);
/* A control_done whose context is a search. It adds a number to the total, or fails the search. */
void search_take_result(void *context, const redisReply *result);

void timeout_scan(struct request *request);
