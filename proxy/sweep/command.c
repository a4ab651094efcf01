/* sweep.c: LCN SWEEP. The work is in sweeper/. */
#include "lifecycle/lcn.h"
#include "pass/runner.h"
#include "sweep/preflight.h"
#include "sweep/sweep.h"
#include "verb/rights.h"

#define BY_COMMAND .step = sweep_step, .release = sweep_release

/* By whether it is a dry run, and then by whether it must list the keys themselves. */
static const struct pass_kind kinds[2][2] = {
    {{.name = "sweep", DELETING_SWEEP, BY_COMMAND, .walks_stamps = true},
     {.name = "sweep", DELETING_SWEEP, BY_COMMAND}},
    {{.name = "dry run", DRY_SWEEP, BY_COMMAND, .walks_stamps = true},
     {.name = "dry run", DRY_SWEEP, BY_COMMAND}},
};

static void start(struct request *request, const struct options *options)
{
    bool follows_rules = options->given & OPTION_RULES;
    bool is_dry_run = (options->given & OPTION_DRYRUN) || (follows_rules && settings->sweep_dryrun);
    if (!follows_rules && !conditions_any(&options->conditions))
        request_fail(request,
                     "ERR LCN SWEEP needs RULES or a condition: BELOW, LAG, OLDER-THAN or UNUSED-FOR");
    else if ((options->given & OPTION_FORCE) && !(follows_rules && (options->given & OPTION_DRYRUN)))
        request_fail(request, "ERR FORCE is only for RULES DRYRUN; LCN RESUME ends a hold");
    else
        runner_start_command(&kinds[is_dry_run][verdict_reaches_unstamped(options, request->db)], options,
                             request);
}

static void check(struct request *request)
{
    preflight(request, 2,
              OPTION_MATCH | OPTION_CONDITIONS | OPTION_RULES | OPTION_LIMIT | OPTION_DRYRUN | OPTION_FORCE |
                  OPTION_ASYNC,
              start);
}

void lcn_sweep(struct request *request)
{
    rights_require_sweeping(request, check);
}
