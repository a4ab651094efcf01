#include "lifecycle/lifecycle.h"

#include "archive/disk.h"
#include "feed/changes.h"
#include "lifecycle/lcn.h"
#include "pass/pass.h"
#include "sweep/control.h"
#include "sweep/holds.h"
#include "sweep/sweep.h"
#include "use/exists.h"

static const struct verb verbs[] = {
    {"GET", 3, VERB_PIPELINED | VERB_READONLY, lcn_get, "<key>", "Return the key's last change number."},
    {"INFO", 3, VERB_PIPELINED | VERB_READONLY, lcn_info, "<key>",
     "Return the key's number and the time of its last write."},
    {"CURRENT", 2, VERB_READONLY, lcn_current, "", "Return the last number given out."},
    {"TOUCH", -3, VERB_PIPELINED, lcn_touch, "<key> [<key> ...]",
     "Stamp the keys that exist, as a write would."},
    {"ADOPT", -2, 0, lcn_adopt, "[MATCH <glob>] [BACKDATE] [ALL] [DRYRUN] [FORCE] [ASYNC]",
     "Stamp keys that have no stamp, or with ALL every key. BACKDATE dates each by its idle time."},
    {"IMPORT", -2, 0, lcn_import, "[PREFIX <prefix>] [FORCE] [ASYNC]",
     "Take over stamps kept as lcn:<key> strings, and lcn:counter."},
    {"SETTIME", -4, 0, lcn_settime, "<name> <unix-ms> [<name> <unix-ms> ...]",
     "Date keys that were copied from another Redis. No stamp gets older."},
};

void lifecycle_start(void)
{
    verb_register("LCN", verbs, COUNT_OF(verbs));
    sweep_start();
    sweep_control_start();
    holds_start();
    exists_start();
    changes_start();
}

void lifecycle_stop(void)
{
    background_stop();
    changes_stop();
    pass_stop_all("ERR the proxy is shutting down");
}

bool lifecycle_is_stopped(void)
{
    return !pass_any_is_stopping() && disk_is_idle();
}
