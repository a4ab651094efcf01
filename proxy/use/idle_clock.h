/* idle_clock.h: how far each server's record of when its keys were last used can be believed.
 *
 * A promoted replica knows nothing of the reads on its old master, a restarted server nothing of those before
 * it, and under an LFU or LRM policy reads are not timed at all. Each of these is a break in the clock, and a
 * key may have been used at any time up to it. A break is bridged if a pass had copied the clocks into the
 * keys' stored last uses shortly before (last_use.h). A key that has one is then judged by it.
 *
 * Times are the servers', in Unix milliseconds. */
#pragma once

#include "pass/limits.h"
#include "upstream/node.h"

#define IDLE_CLOCK_MISSING "needs idle times, which Redis does not keep under an LFU or LRM maxmemory-policy"

enum {
    ANY_DATABASE = -1,
};

/* Learning */

void idle_clock_start(void);
/* These take a reply to INFO. `link_age_s` is that of the replica's connection to its master, or -1. */
void idle_clock_see_master(struct node *master, struct slice info);
void idle_clock_see_replica(struct node *replica, struct slice info, int64_t link_age_s);
/* Takes in what other proxies have stored. Call it before judging, with the shared state up to date. */
void idle_clock_settle(void);
/* Takes what version 0.2 stored about one master. */
void idle_clock_inherit(struct slice run_id, int64_t since_ms, struct slice promotion, bool ran);
/* Stores what other proxies, or later ones, could not see for themselves, and which servers there are, so
 * that one which replaces them is noticed. */
void idle_clock_store(void);
/* Has every clock believed as it stands, on all proxies. */
void idle_clock_trust(void);

/* Asking. A NULL master stands for all of them. */

/* Whether the eviction policy of every master lets it keep the time of each key's last use. */
bool idle_clock_runs(void);
/* The longest idle time that can be believed. */
int64_t idle_clock_believed_ms(struct node *master);
/* The time of the last break that holds UNUSED-FOR in this database, as nothing bridges it, or 0. */
int64_t idle_clock_held_from_ms(struct node *master, int db);
/* The time of the server's last break, bridged or not, or 0. For a replica that is when it was loaded. */
int64_t idle_clock_broken_at_ms(struct node *server);
/* Whether some of the master's idle times may be what an LFU policy left behind. */
bool idle_clock_may_be_left_by_lfu(struct node *master);
/* The master of which a server with this INFO is a replica, or that it is itself. NULL if there is none. */
struct node *idle_clock_master_of(struct slice info);
/* What idle_clock.lua must know to read this master's or replica's clock. */
struct use_terms idle_clock_terms(struct node *server, int db);

/* For the pass that copies the clocks */

/* The same, for reading what is to be stored. */
struct use_terms idle_clock_terms_for_copying(struct node *server, int db);
/* The time from which the stored last uses are whole, as far as this server is concerned. */
int64_t idle_clock_copies_whole_from_ms(struct node *server, int db);

struct clock_copy {
    int64_t began_ms;
    int64_t whole_from_ms;
    int64_t bridges_ms; /* how long after it began a break may come, and still be bridged */
};

/* Says that a pass has copied the clocks of the whole database. */
void idle_clock_note_copy(int db, struct clock_copy copy);
