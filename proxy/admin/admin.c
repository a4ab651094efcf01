#include "admin/admin.h"

#include "admin/config.h"
#include "admin/endpoint.h"
#include "admin/info.h"
#include "admin/output_files.h"
#include "admin/sampling.h"
#include "admin/slowlog.h"
#include "admin/timely_counts.h"
#include "admin/verdict.h"
#include "relay/relay.h"
#include "verb/catalog.h"
#include "verb/verb.h"

static void finish_with_text(struct request *request, struct buffer *text)
{
    resp_text(&request->reply, request->protocol, buffer_slice(text));
    buffer_free(text);
    request_finish(request);
}

static struct args sections_asked(const struct request *request)
{
    return (struct args){request->args.at + 2, request->args.count - 2};
}

static void stats_counted(void *context, const struct task_counts *counts)
{
    struct buffer text = {0};
    info_write(sections_asked(context), counts, &text);
    finish_with_text(context, &text);
}

static void stats_allowed(struct request *request)
{
    if (info_wants(sections_asked(request), "timeouts"))
        timely_counts_read(stats_counted, request);
    else
        stats_counted(request, NULL);
}

static void proxy_stats(struct request *request)
{
    struct buffer error = {0};
    if (info_check(sections_asked(request), &error)) {
        struct words probe = WORDS("INFO");
        verb_require(request, &probe, stats_allowed);
    } else {
        request_fail(request, "ERR %.*s", (int)buffer_size(&error), buffer_slice(&error).data);
    }
    buffer_free(&error);
}

static void clients_allowed(struct request *request)
{
    struct buffer text = {0};
    relay_describe_clients(&text);
    finish_with_text(request, &text);
}

static void proxy_clients(struct request *request)
{
    struct words probe = WORDS("CLIENT", "LIST");
    verb_require(request, &probe, clients_allowed);
}

static const struct verb verbs[] = {
    {"STATS", -2, VERB_WITHOUT_REDIS | VERB_READONLY, proxy_stats, "[<section> ...]",
     "Return this proxy's statistics, in the format of INFO."},
    {"CLIENTS", 2, VERB_READONLY, proxy_clients, "",
     "List this proxy's clients, and why any has a connection of its own."},
    {"SLOWLOG", -3, 0, slowlog_run, "GET [<n>] | LEN | RESET",
     "Return the latest commands that were slow at this proxy, with the clients that sent them."},
    {"HOTKEYS", -2, VERB_READONLY, sampling_run_hotkeys, "[<n>]",
     "Return the busiest keys of about the last minute."},
    {"WRITERS", -2, VERB_READONLY, sampling_run_writers, "[<n>]",
     "Return who writes which family of keys, most writes first."},
    {"CONFIG", -3, 0, config_run, "GET <pattern> [<pattern> ...] | SET <name> <value> [<name> <value> ...]",
     "Read this proxy's settings, or change them until the next reload."},
    {"RELOAD", 2, 0, config_reload, "", "Read the settings file and the certificates again."},
};

static void note_start(struct request *request, const struct command *command, struct args args,
                       struct slice frame)
{
    slowlog_note_start(request, args, frame);
    sampling_note_start(request, command, args);
}

bool admin_start(void)
{
    metrics_start();
    output_files_watch();
    verb_register("PROXY", verbs, COUNT_OF(verbs));
    relay_observe(note_start, slowlog_note_finish);
    catalog_start();
    return endpoint_start();
}

void admin_stop(void)
{
    verdict_note_shutdown();
}
