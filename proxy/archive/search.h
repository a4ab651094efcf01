/* search.h: the first half of a restore, which asks every proxy's reader what copies it has. */
#pragma once

#include "archive/catalog.h"
#include "archive/exchange.h"

#define SEARCH_SILENCE "ERR a proxy that has some of the archives stopped answering. Run LCN RESTORE again"

struct source {
    struct exchange *exchange;
    bool is_silent; /* it is not asked again */
    bool has_answered;
};

/* Its owner fills in the fields before `sources`, and zeroes the rest. */
struct search {
    struct archive_query query;
    const char *file; /* if set, the only one that is read */
    bool may_be_partial;
    struct latest latest;
    /* Runs after each page. `error` is NULL, or one to reply with. */
    void (*done)(struct search *search, const char *error);

    struct source *sources; /* a copy's `reader` is its place here */
    size_t source_count, current;
    struct catalog catalog;
    bool has_found_pass;
    int64_t foreign_passes;
};

/* Call this with the shared state fresh. `done` runs later, and the search must last until then. */
void search_begin(struct search *search);
/* Whether `latest` has every copy in its range. */
bool search_is_complete(const struct search *search);
/* Reads one more page. The search may be freed while it waits. */
void search_continue(struct search *search);
/* Starts on the next range of keys. False if there is none. */
MUST_CHECK bool search_next_round(struct search *search);

/* Of a complete search: how many listed passes it needs and no reader has, and the latest of them. */
size_t search_count_missing(const struct search *search, const struct listed_pass **latest);
size_t search_count_silent(const struct search *search);
/* Leaves it as before search_begin. */
void search_free(struct search *search);
