/* findings.h: all that LCN REPORT finds out, and the three forms in which it says it.
 * commands/report.c fills this in. Its size does not depend on the number of keys or on their names. */
#pragma once

#include "pass/options.h"
#include "report/families.h"
#include "report/job_queues.h"
#include "report/overview.h"

enum {
    LARGEST_SHOWN = 10,
    LONGEST_NAME_SHOWN = 200,
};

#define REHEARSAL "LCN SWEEP MATCH %s UNUSED-FOR 30d UNSTAMPED DRYRUN"

struct large_key {
    char name[LONGEST_NAME_SHOWN];
    size_t name_size; /* of the whole name */
    struct measurement measurement;
};

/* Zeroed, they are empty. */
struct findings {
    int db;
    int64_t now_ms;
    const struct options *options;
    struct overview overview;
    struct buffer holds;      /* why deleting is held back; often empty */
    bool has_rules;           /* that may delete in this database */
    bool is_partial;          /* keys were left out because the user may not read them */
    int64_t unstamped_others; /* keys without a stamp that do not meet the conditions */
    int64_t left_alone;       /* keys in moving slots */

    struct tally total;
    struct families families;
    struct family_rows rows;                 /* once findings_settle has run */
    struct large_key largest[LARGEST_SHOWN]; /* the largest first */
    size_t largest_count;
    struct job_queues queues;
};

void findings_add(struct findings *findings, struct slice key, const struct family *family,
                  const struct measurement *measurement);
/* Call this after the last key, and before writing. */
void findings_settle(struct findings *findings, size_t most_families);
void findings_free(struct findings *findings);

void findings_write_text(const struct findings *findings, struct buffer *out);
void findings_write_json(const struct findings *findings, struct buffer *out);
void findings_write_html(const struct findings *findings, struct buffer *out);

/* What the forms share */

struct cell {
    char text[64];
};

/* As "21.5 MB". */
struct cell cell_of_size(int64_t bytes);
/* As "59%". Only none is 0% and only all is 100%, since people act on those. */
struct cell cell_of_share(int64_t part, int64_t whole);
/* As "string", or "hash, list" with the commonest first. */
struct cell cell_of_types(const struct tally *tally);
/* As "41 days"; "-" if unknown. */
struct cell cell_of_seconds(int64_t seconds);

struct slice large_key_name(const struct large_key *key);
bool findings_have_conditions(const struct findings *findings);
/* Appends, one a line, the sentences that say what the figures leave out. */
void findings_write_caveats(const struct findings *findings, struct buffer *out);
/* The family that has the most stale bytes and is safe to name in a sweep, or NULL. */
const struct family_row *findings_first_to_sweep(const struct findings *findings);
