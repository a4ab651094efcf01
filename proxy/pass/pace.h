/* pace.h: how much of Redis's time a walk takes, and how long it must pause to stay within its share.
 *
 * A round trip says little about that time when Redis is distant or busy, and a script cannot time itself,
 * because newer servers stop the clock while it runs. So a call goes out between two TIME commands, which
 * Redis runs back to back with it. Each microsecond between them costs an account 100 / percent microseconds
 * of waiting. The next round trip counts towards the wait, so distance does not lower the share until a
 * round trip is longer than the wait itself. */
#pragma once

#include "upstream/control.h"

/* Zeroed, it owes nothing. */
struct pace_account {
    int64_t paid_until_us;
};

/* The account that all walks under sweep-time-percent share on this node. */
struct pace_account *pace_account_of(struct node *node);
void pace_charge(struct pace_account *account, int64_t spent_us, int64_t percent);
int64_t pace_pause_us(const struct pace_account *account);

/* The node's clock, as of the last call that was timed there and the time since. It errs on the early side.
 */
int64_t pace_clock_ms(struct node *node);
void pace_note_clock(struct node *node, int64_t time_us);

typedef void (*pace_measured)(void *context, int64_t spent_us);

/* Like control_send. `measured` runs once too, normally just after `done`. */
void pace_send(struct control_call *call, control_done done, pace_measured measured, void *context);

enum {
    PACE_FIRST_STEP_SIZE = 4, /* nothing is known yet of the names, which may take megabytes each */
    PACE_STEP_BYTES = 262144, /* of names */
};

/* How many keys the next step should list, given the last one's size, longest call and bytes of names. */
int64_t pace_step_size(int64_t last_size, int64_t longest_call_us, size_t bytes);
