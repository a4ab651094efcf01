#include "upstream/self_check.h"

#include "settings/settings.h"
#include "upstream/control.h"

#include <stdlib.h>

static struct script self_check_script = {.source =
#include "upstream/self_check.lua.h"
};

static void report(struct self_check *check, enum health_job job, const char *preface, struct slice finding)
{
    /* Without rules nothing sweeps unasked, and LCN SWEEP gets its own error. */
    bool is_wanted = job != HEALTH_SWEEPING || settings->sweep.count > 0;
    char *problem = is_wanted && finding.size > 0 ? alloc_printf("Redis at %s %s%.*s", check->node->name,
                                                                 preface, (int)finding.size, finding.data)
                                                  : NULL;
    check->sources[job].job = job;
    health_report(&check->sources[job], problem);
    free(problem);
}

static void report_for_all(struct self_check *check, const char *preface, struct slice finding)
{
    for (enum health_job job = 0; job < HEALTH_JOB_COUNT; job++)
        report(check, job, preface, finding);
}

static void on_reply(void *context, const redisReply *reply)
{
    struct self_check *check = context;
    for (enum health_job job = 0; job < HEALTH_JOB_COUNT && !value_is_error(reply); job++)
        report(check, job, "", value_bytes(value_at(reply, job)));
    if (control_is_refused(reply)) {
        const char *arguments = strstr(reply->str, ", with args");
        struct slice error = {reply->str, arguments ? (size_t)(arguments - reply->str) : reply->len};
        report_for_all(check, "refuses the proxy's scripts: ", error);
    }
    gather_arrive(check->answers);
}

void self_check_run(struct self_check *check, struct gather *answers)
{
    struct control_call call = {.script = &self_check_script, .node = check->node, .probe = true};
    words_add_own_key(&call.words, OWN_STAMPS, NO_SLOT);
    check->answers = answers;
    gather_expect(answers);
    control_send(&call, on_reply, check);
}

void self_check_forget(struct self_check *check)
{
    report_for_all(check, "", SLICE(""));
}
