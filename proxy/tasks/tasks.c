/* timeouts.c: the subcommands of TIMEOUT. */
#include "tasks/tasks.h"

#include "tasks/bulk.h"
#include "tasks/capture.h"
#include "tasks/commands.h"
#include "tasks/count.h"
#include "tasks/dispatcher.h"
#include "tasks/list.h"
#include "tasks/poll.h"
#include "tasks/search.h"
#include "tasks/ticks.h"
#include "verb/verb.h"

#define DEADLINES "EX <s>|PX <ms>|EXAT <s>|PXAT <ms>"
#define FILTERS "[MATCH <glob>] [QUEUE <key>] [STATE (pending|delivered|dead)]"
#define BY_ID (VERB_IN_MULTI | VERB_SELF_ORDERED)

static const struct verb verbs[] = {
    {"SET", -5, BY_ID, timeout_set,
     "<id> (" DEADLINES
     "|CRON <expression> [TZ <zone>]) [PAYLOAD <bytes>] [QUEUE <key>|STREAM <key>] [RIGHT] "
     "[NX|XX] [RAW] [RETRY <duration> [BACKOFF <factor>] [ATTEMPTS <n>] [MAXDELAY <duration>] "
     "[JITTER <fraction>]] [EVERY <duration>] [NOOVERLAP]",
     "Deliver a task to a queue at a deadline, in place of any task with this id."},
    /* Not pipelined: replies may be large, and the control connection cannot wait for a slow reader. */
    {"GET", 3, VERB_READONLY, timeout_get, "<id>",
     "Return a task's options, state, attempt and last failure."},
    {"RESCHEDULE", -5, BY_ID, timeout_reschedule, "<id> (" DEADLINES ") [GT|LT]",
     "Move the deadline of a pending task, and keep all else. Return 1 if it moved."},
    {"CANCEL", -3, BY_ID, timeout_cancel, "<id> [<id> ...]",
     "Remove tasks in any state, and return how many there were."},
    {"REQUEUE", -3, VERB_SELF_ORDERED, timeout_requeue, "<id> [<id> ...]",
     "Make dead tasks due again, and return how many there were."},
    {"RESTORE", -5, VERB_SELF_ORDERED, timeout_restore, "<id> <field> <value> [<field> <value> ...]",
     "Set a task, in any state, from the map that GET or SCAN returned. Return nil if the id exists."},

    {"ACK", 4, BY_ID, timeout_ack, "<id> <token>",
     "End the retries of a delivered task. Return 0 if the token is not of its current firing."},
    {"EXTEND", 5, BY_ID, timeout_extend, "<id> <token> <duration>",
     "Hold back the next attempt for this long from now. Return 0 if the token is not the latest."},
    {"NACK", -4, BY_ID, timeout_nack, "<id> <token> [DELAY <duration>] [REASON <text>]",
     "Give a task back for its next attempt. Return 0 if the token is not the latest."},
    {"FAIL", -4, BY_ID, timeout_fail, "<id> <token> [REASON <text>]",
     "Give up on a firing, whatever attempts are left. Return 0 if the token is not the latest."},

    {"COUNT", -2, VERB_READONLY, timeout_count, FILTERS,
     "Return how many tasks match; without STATE, of the pending ones."},
    {"LIST", -2, VERB_READONLY, timeout_list, "[DEAD|DELIVERED] [LIMIT <offset> <count>]",
     "Return the pending, dead or unacknowledged tasks, soonest first."},
    {"SCAN", -3, VERB_READONLY, timeout_scan, "<cursor> " FILTERS " [COUNT <n>]",
     "Return the next cursor and some of the tasks that match, as SCAN does for keys."},
    {"CANCELALL", -2, 0, timeout_cancel_all, FILTERS,
     "Remove the tasks that match, and return how many. A filter is needed."},
    {"REQUEUEALL", -2, 0, timeout_requeue_all, FILTERS,
     "Make the dead tasks that match due again, and return how many. A filter is needed."},
    {"TICKS", -3, VERB_READONLY, timeout_ticks, "<expression> [TZ <zone>] [AFTER <ms>] [COUNT <n>]",
     "Return the next times at which a CRON expression fires, in Unix milliseconds."},
};

void timeouts_start(void)
{
    verb_register("TIMEOUT", verbs, COUNT_OF(verbs));
    capture_start();
    dispatcher_start();
    poll_start();
}

void timeouts_stop(void)
{
    poll_stop();
    dispatcher_stop();
}
