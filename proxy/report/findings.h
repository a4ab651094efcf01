/* findings.h: all that LCN REPORT finds out. Its size does not depend on the number of keys or their names.
 *
 * report.c walks the keys and fills this in. json.c writes it for programs. For people, page.c lays it out
 * once as figures, tables and advice, which text.c and html.c draw. */
#pragma once

#include "report/families.h"
#include "settings/rule.h"

enum {
    LARGEST_SHOWN = 10,
    MOST_QUEUE_SYSTEMS = 16,
};

#define QUEUES_WARNING                                                                                       \
    "A parked job looks unused, so sweeps keep these keys unless their pattern names the queue."

struct large_key {
    char name[LONGEST_NAME_SHOWN];
    size_t name_size; /* of the whole name */
    struct measurement measurement;
};

struct queue_system {
    const char *name;
    struct amount amount;
};

struct other_database {
    int db;
    int64_t keys, expiring;
};

/* Zeroed, they are empty. */
struct findings {
    /* What was asked */
    int db;
    int64_t now_ms;
    struct slice match;
    struct conditions conditions;
    bool has_rules; /* that may delete in this database */

    /* The keys that are counted */
    struct tally total;
    struct families families;
    struct family_rows rows;                 /* once findings_settle has run */
    struct large_key largest[LARGEST_SHOWN]; /* the largest first */
    size_t largest_count;
    struct queue_system queue_systems[MOST_QUEUE_SYSTEMS];
    size_t queue_system_count;

    /* What the figures leave out */
    bool is_partial;          /* the user may not read some keys */
    int64_t unstamped_others; /* keys without a stamp that do not meet the conditions */
    int64_t left_alone;       /* keys in moving slots */
    int64_t sharing_clocks;   /* keys whose value is an integer that Redis shares */
    struct buffer caveats;    /* sentences, one a line */

    /* The rest of Redis, summed over the masters; all 0 for a user who may not run INFO */
    int64_t used_memory, max_memory;  /* the latter is 0 if any master has no limit */
    struct other_database *databases; /* in order */
    size_t database_count;
};

/* Without a measurement the key does not meet the conditions. */
void findings_add(struct findings *findings, struct slice key, const struct measurement *measurement);
/* Adds the database if it is new. The result is valid until the next call. */
struct other_database *findings_database(struct findings *findings, int db);
/* Call this after the last key, and before writing. */
void findings_settle(struct findings *findings, size_t most_families);
void findings_free(struct findings *findings);

void findings_write_json(const struct findings *findings, struct buffer *out);

struct slice large_key_name(const struct large_key *key);
