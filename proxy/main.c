/* main.c: starting the parts in order, and the signals that reload or stop them. */
#include "admin/admin.h"
#include "archive/archive.h"
#include "archive/disk.h"
#include "archive/restore.h"
#include "base/loop.h"
#include "console/console.h"
#include "coord/shared.h"
#include "feed/feed.h"
#include "lcn/lcn.h"
#include "lcn/upkeep.h"
#include "net/tls.h"
#include "periodic.h"
#include "relay/relay.h"
#include "report/report.h"
#include "sweep/sweep.h"
#include "tasks/tasks.h"
#include "upstream/facts.h"
#include "upstream/monitor.h"
#include "use/use.h"

#include <event2/event.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

enum {
    DRAIN_CHECK_US = 5 * MILLISECOND_US,
};

static int64_t stop_by_us; /* 0 until a signal asks to stop */
static int exit_status;

static bool passes_have_ended(void)
{
    return !pass_any_is_stopping() && disk_is_idle();
}

static void stop_when_drained(void *context)
{
    bool is_late = clock_now_us() >= stop_by_us;
    if (is_late && !relay_is_drained())
        log_warning("some clients were still being served when shutdown-timeout ran out");
    if (is_late && !passes_have_ended())
        log_warning("a pass was still in its last step when shutdown-timeout ran out");
    if (is_late || (relay_is_drained() && passes_have_ended() && use_is_stopped() &&
                    (shared_is_idle() || !facts.reachable)))
        loop_stop();
    else
        loop_after(DRAIN_CHECK_US, stop_when_drained, context);
}

static void on_stop_signal(evutil_socket_t number, short events, void *context)
{
    (void)events;
    if (stop_by_us) {
        loop_stop(); /* a second signal does not wait */
        return;
    }
    log_info("stopping on SIG%s", sigabbrev_np(number));
    stop_by_us = clock_now_us() + settings->shutdown_timeout_ms * MILLISECOND_US;
    upkeep_stop();
    background_stop();
    feed_stop();
    pass_stop_all("ERR the proxy is shutting down");
    timeouts_stop();
    admin_stop();
    relay_drain();
    loop_after(0, stop_when_drained, context);
}

static void on_reload_signal(evutil_socket_t number, short events, void *context)
{
    (void)number, (void)events, (void)context;
    struct buffer error = {0};
    if (settings_reload(&error))
        log_info("reloaded the settings");
    else
        log_error("reload failed, nothing changed: %.*s", (int)buffer_size(&error),
                  buffer_slice(&error).data);
    buffer_free(&error);
}

static void handle_signals(void)
{
    event_add(evsignal_new(loop_base(), SIGTERM, on_stop_signal, NULL), NULL);
    event_add(evsignal_new(loop_base(), SIGINT, on_stop_signal, NULL), NULL);
    event_add(evsignal_new(loop_base(), SIGHUP, on_reload_signal, NULL), NULL);
}

/* Left to itself, libevent would write lines that are not in the log's format. */
static void log_for_libevent(int severity, const char *message)
{
    LOG_AT(severity >= EVENT_LOG_WARN ? LEVEL_WARNING : LEVEL_DEBUG, "libevent: %s", message);
}

static void apply_settings(void)
{
    loop_allow_polling(settings->busy_poll);
}

/* The usual soft limit of 1024 is for programs that use select(). */
static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void on_purged(bool succeeded)
{
    exit_status = !succeeded;
    loop_stop();
}

static int purge(void)
{
    monitor_start();
    periodic_start(RUN_PURGE);
    purge_start(on_purged);
    loop_run();
    return exit_status;
}

static int serve(void)
{
    log_info("lcnproxy " LCNPROXY_VERSION " is starting");
    allow_all_descriptors();
    apply_settings();
    settings_on_change(apply_settings);
    handle_signals();
    monitor_start();
    upkeep_start();
    lcn_start();
    report_start();
    sweep_start();
    use_start();
    archive_start();
    restore_start();
    adopt_start();
    feed_start();
    timeouts_start();
    if (!admin_start() || !console_start() || !relay_start())
        return 1;
    periodic_start(RUN_SERVE);
    loop_run();
    log_info("stopped");
    return 0;
}

static int refuse_to_start(struct buffer *error)
{
    struct buffer message = {0};
    buffer_append_printable(&message, buffer_slice(error));
    if (log_format == LOG_FORMAT_JSON)
        log_error("%.*s", (int)buffer_size(error), buffer_slice(error).data);
    else
        (void)fprintf(stderr, "lcnproxy: %.*s\n", (int)buffer_size(&message), buffer_slice(&message).data);
    buffer_free(error);
    buffer_free(&message);
    return 1;
}

static void on_restored(bool succeeded)
{
    exit_status = !succeeded;
    stop_by_us = clock_now_us() + settings->shutdown_timeout_ms * MILLISECOND_US;
    loop_after(0, stop_when_drained, NULL);
}

static int restore(struct args words)
{
    struct buffer error = {0};
    if (!restore_file(words, on_restored, &error))
        return refuse_to_start(&error);
    monitor_start();
    periodic_start(RUN_RESTORE);
    loop_run();
    return exit_status;
}

int main(int argc, char **argv)
{
    enum run_mode mode;
    struct args mode_words;
    struct buffer error = {0};
    if (!settings_load(argc, argv, &mode, &mode_words, &error) || !tls_init(&error))
        return refuse_to_start(&error);
    /* Only the check insists on these. A proxy that cannot sweep still serves its clients, and says so. */
    if (mode == RUN_CHECK)
        return archive_check(&error) ? puts("The settings are valid.") < 0 : refuse_to_start(&error);

    (void)signal(SIGPIPE, SIG_IGN);
    event_set_log_callback(log_for_libevent);
    loop_init();
    if (mode == RUN_RESTORE)
        return restore(mode_words);
    return mode == RUN_PURGE ? purge() : serve();
}
