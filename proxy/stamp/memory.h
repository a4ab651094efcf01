/* memory.h: keeping stamps to the room that Redis has to spare. */
#pragma once

#include "base/metrics.h"
#include "resp/writer.h"
#include "upstream/node.h"

/* Shares of maxmemory */
enum {
    ROOM_SHORT_PERCENT = 85, /* from here on, stamps are packed early */
    STAMPS_END_PERCENT = 90, /* no key gets a new one */
    PASSES_END_PERCENT = 95, /* nothing is adopted, imported or restored */
    GIVEN_BACK_PERCENT = 96, /* where giving them back ends */
    GIVING_BACK_PERCENT = 97,
};

/* What things take in Redis. All err on the high side. */
enum {
    LOOSE_STAMP_BYTES = 96, /* besides the name */
    PACKED_STAMP_BYTES = 32,
    NEW_HASH_BYTES = 420,
    TABLE_BYTES_A_FIELD = 20, /* when a hash's table doubles */
};

enum {
    STAMP_SETTLES_MS = 10000, /* a younger stamp may belong to a write that is still on its way */
};

struct stamp_totals {
    int64_t stamps, loose, bytes;
};

struct stamp_stats {
    uint64_t writes_stamped; /* write commands, however many keys each has */
    uint64_t batches;
    uint64_t repeated;
    uint64_t failures; /* whether or not a repeat made up for them */
    uint64_t withheld, packed, cleared, given_back;
};

extern struct stamp_stats stamp_stats;
void stamp_list_metrics(const struct metrics_report *report);

/* For scripts that add to Redis */

/* Adds the argument that the functions of memory.lua take, for a script that will run on this node. */
void stamp_memory_add_term(struct words *words, struct node *node);
/* Says that about this much has been added, so that the node is measured again in time. */
void stamp_memory_note_growth(struct node *node, int64_t bytes);

/* For writes */

/* A write's share of its node's free memory, from before it is sent until it has ended. Embedded. */
struct memory_claim {
    struct node *node; /* NULL if there is none */
    int64_t bytes;
    void (*granted)(struct memory_claim *claim);
    struct memory_claim *prev, *next;
};

/* Returns whether a write of this size may go now. If not, stamps are in its way, and `granted` runs once it
 * may. Writes to one node go in the order in which they asked. */
MUST_CHECK bool stamp_memory_claim(struct memory_claim *claim, struct node *node, size_t size,
                                   void (*granted)(struct memory_claim *claim));
void stamp_memory_release(struct memory_claim *claim);

/* For batches of stamps */

/* Whether stamps of this size are sure to fit, so that their script need not ask Redis. */
bool stamp_memory_is_ample(struct node *node, int64_t bytes);
void stamp_memory_note_stamps(struct node *node, struct stamp_totals added);
void stamp_memory_note_withheld(struct node *node, int64_t keys);
/* Says that Redis has refused a stamp for lack of memory. */
void stamp_memory_note_full(struct node *node);

/* For lcn/upkeep.c, which counts the stamps and takes them away */

/* The function is to free memory while stamp_memory_is_owed, and then to call stamp_memory_given_back. */
void stamp_memory_start(void (*start_giving_back)(struct node *node));
/* Periodic: takes the figures of the master's health check. */
void stamp_memory_read_facts(struct node *master);
/* As last counted, with the changes noted since. */
struct stamp_totals stamp_memory_held(struct node *node);
bool stamp_memory_is_short(struct node *node);
bool stamp_memory_is_owed(struct node *node);
/* Takes a reply to INFO memory. */
void stamp_memory_take_info(struct node *node, struct slice info);
void stamp_memory_note_given_back(struct node *node, int64_t stamps);
void stamp_memory_given_back(struct node *node, bool has_more);
