/* deletion.h: the only way by which the proxy deletes a client's key.
 *
 * A sweep's steps hand over the keys that may be stale. Each walk takes them through these states:
 *
 *     TAKING -> COPYING -> TAKING ...                     until enough are held for one sync of the disk
 *     TAKING -> RECORDING -> CLEARING -> DELETING -> CLEARING ... -> SETTLING -> TAKING
 *
 * With neither an archive nor a sweep log, nothing is copied or recorded.
 *
 * The script that deletes has the last word. It judges each key again as it is at that instant, by the rules
 * as they are then, and keeps one that is no longer as it was copied. Copying leaves a key's idle time as it
 * was (copy.lua), so a read in between keeps the key too. */
#pragma once

#include "archive/archive.h"
#include "pass/walk.h"
#include "sweep/verdict.h"

/* How many more keys a sweep may delete in a database, under LIMIT and sweep-max-deletes.
 *
 * The masters of a Cluster are swept side by side, so a walk reserves the keys that it may yet delete, and
 * gives back those that stay. The limits are thus never passed, and always reached. */

/* The first member of each walk's `own`. Zeroed, nothing is spent. */
struct quota_share {
    int64_t spent, reserved;
    /* A Cluster can hold as many keys of the proxy as of its clients, so a percentage must leave them out. */
    int64_t own_keys;
    int next_slot;
    bool is_counted;
};

enum {
    QUOTA_UNDECIDED = -1, /* nothing is left just now, but another walk may yet free some: ask again soon */
};

/* If the keys that a percentage is taken of have still to be counted, uses the step for that. */
MUST_CHECK bool quota_counts_keys(struct walk *walk);
int64_t quota_left(const struct walk *walk);
/* Once nothing is left: how many keys were deleted if sweep-max-deletes is why, or else 0. */
int64_t quota_braked_at(const struct walk *walk);

/* Sending keys to copy.lua in the way that disturbs Redis least. */

/* Asks, on the probe connection, what the node allows. Call it ahead of a walk's first listing. */
void copying_prepare(struct node *node);
/* Sends the first of the step's keys, of which the script takes at most `most`. `dumps` and `describes` say
 * what for. The reader must pass the reply to copying_remember before it changes the step's keys. */
void copying_send(struct walk *walk, int64_t most, bool dumps, bool describes, walk_reader reader);
/* Takes note of the keys that were found too large, so that later passes need not measure them again. */
void copying_remember(const struct walk *walk, const redisReply *rows_and_estimates);

/* The first member of the state of a pass that deletes. Zeroed but for the proposal, it is new. */
struct deletion {
    struct proposal proposal;
    struct account account;
    struct archive_writer archive;
    uint64_t *failures; /* NULL, or the statistic of the record that failed: from then on keys stay */
    bool has_braked;    /* the rules have reached sweep-max-deletes */
};

enum deletion_state {
    DELETION_TAKING,    /* between steps, and between the states below */
    DELETION_COPYING,   /* the first of the step's keys are being judged and dumped */
    DELETION_RECORDING, /* the held keys are being written to the archive and the log */
    DELETION_CLEARING,  /* all that can forbid it is being asked about the next few */
    DELETION_DELETING,  /* their script is in flight, so they may be gone */
    DELETION_SETTLING,  /* the records of the keys that stayed are being taken back */
};

/* A walk's `own`, which is deletion.c's alone. */
struct deletion_walk {
    struct quota_share share; /* first, for quota.c */
    struct sieve *sieve;      /* sweep.c's, or NULL */
    enum deletion_state state;
    struct batch held, next; /* a row's `place` is its place in the records, and its detail its proof */
    size_t records, enough_records;
    int64_t *bytes; /* of each record's key */
    bool *went;     /* whether it may have been deleted */
    struct archive_batch copies;
    struct sweep_log_lines *lines;
    int64_t held_since_us, copied_at_ms;
    bool is_archived;
};

/* Starts a step. If it returns false, it has used the step for work of its own. */
MUST_CHECK bool deletion_is_ready(struct walk *walk);
/* Deals with the step's keys, and ends the step. It may hold some until a step has `reached.finished`. */
void deletion_take(struct walk *walk);
void deletion_release(struct pass *pass);

/* What deletion.c and its scripts have to say to each other */

/* How delete.lua can tell that a key is still as it was copied. */
enum proof {
    PROOF_BY_CLOCK,         /* nobody has read or written it */
    PROOF_BY_VALUE,         /* a second dump is the same */
    PROOF_BY_VALUE_TOUCHED, /* the same, but the first dump has reset its idle time */
};

enum deletion_field {
    DELETION_NOW_MS,
    DELETION_KEPT,      /* how many keys stay, for each enum kept_reason */
    DELETION_KEYS,      /* the fields of the keys that were taken, one key after another */
    DELETION_ROWS_DONE, /* copy.lua: 0 for all that were sent */
    DELETION_NOTED,     /* copy.lua: the row and the estimate of each key that it took work to find too large.
                           delete.lua: the rows that must be copied again */
};

enum taken_field {
    TAKEN_ROW,
    TAKEN_BYTES, /* the last that delete.lua gives */
    TAKEN_PROOF,
    TAKEN_EXPIRY,
    TAKEN_VALUE, /* the last without a sweep log */
    TAKEN_TYPE,
    TAKEN_LCN,        /* 0 without a stamp */
    TAKEN_WRITTEN_MS, /* -1 without a stamp */
};
