#include "pass/summary.h"

#include "base/log.h"
#include "base/loop.h"
#include "pass/stats.h"
#include "pass/walk.h"

#include <inttypes.h>

static struct buffer last_command, last_background;

static void summarize(const struct pass *pass, int64_t duration_ms, struct buffer *line)
{
    buffer_printf(line, "%s", pass->kind->name);
    if (!pass->kind->in_background)
        buffer_printf(line, " of db %d", pass->walks->db);
    buffer_printf(line, ": %" PRId64 " checked, %" PRId64 " %s", pass->checked, pass->affected,
                  pass->kind->outcome);
    if (pass->skipped)
        buffer_printf(line, ", %" PRId64 " skipped", pass->skipped);
    if (pass->slots_skipped)
        buffer_printf(line, ", %" PRId64 " moving slots left alone", pass->slots_skipped);
    buffer_printf(line, " in %.3f s", (double)duration_ms / 1000);
    buffer_printf(line, "; pass %s", pass->id);
    if (pass->command)
        buffer_printf(line, ", by the user %s: %s", pass->user, pass->command);
    if (pass->kind->describe)
        pass->kind->describe(pass, line);
    if (pass->error)
        buffer_printf(line, "; failed: %s", pass->error);
    else if (pass->cut_short)
        buffer_printf(line, "; %s", pass->cut_short);
}

void summary_record(const struct pass *pass)
{
    int64_t duration_ms = (clock_now_us() - pass->started_us) / MILLISECOND_US;
    struct buffer *summary = pass->kind->in_background ? &last_background : &last_command;
    buffer_free(summary);
    summarize(pass, duration_ms, summary);
    struct slice line = buffer_slice(summary);
    if (pass->error)
        log_warning("%.*s", (int)line.size, line.data);
    else if (pass->affected >
             0) /* each place has its own budget of lines, which idle passes must not use up */
        log_info("%.*s", (int)line.size, line.data); /* NOLINT(bugprone-branch-clone) */
    else
        log_info("%.*s", (int)line.size, line.data);

    if (!pass->kind->is_sweep)
        return;
    sweeper_stats.last_pass_duration_ms = duration_ms;
    sweeper_stats.passes_failed += pass->error != NULL;
    sweeper_stats.passes_completed += !pass->error && !pass->cut_short;
}

struct slice summary_of_last_command(void)
{
    return buffer_slice(&last_command);
}

struct slice summary_of_last_background(void)
{
    return buffer_slice(&last_background);
}
