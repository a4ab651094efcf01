#include "lifecycle/sweeper/archive.h"

#include "base/log.h"
#include "base/loop.h"
#include "lifecycle/sweeper/archive_file.h"
#include "resp/writer.h"
#include "settings/settings.h"
#include "upstream/facts.h"

#include <err.h>
#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <utlist.h>

struct job {
    char *path;
    struct buffer records;
    int error; /* an errno */
    void (*done)(void *context, const char *error);
    void *context;
    struct job *next;
};

/* The first is being written, and belongs to the thread until that signals its end. */
static struct job *jobs;
static pthread_t thread;
static bool thread_started;
static int finished_fd;

/* RESTORE takes 0 for none. Lua rounds the very last expiries up to a number that comes back negative. */
static int64_t restore_expiry(int64_t expires_at_ms)
{
    if (expires_at_ms == -1)
        return 0;
    return expires_at_ms < 0 ? INT64_MAX : expires_at_ms;
}

void archive_encode(struct buffer *records, int db, struct slice key, int64_t expires_at_ms,
                    struct slice dump)
{
    struct words words;
    if (buffer_size(records) == 0) {
        words = WORDS("SELECT");
        words_add_integer(&words, db);
        words_finish(&words, records);
    }
    words = WORDS("RESTORE");
    words_add(&words, key);
    words_add_integer(&words, restore_expiry(expires_at_ms));
    words_add(&words, dump);
    words_add_text(&words, "ABSTTL");
    words_finish(&words, records);
}

static void *write_job(void *context)
{
    struct job *job = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL); /* so that a file size limit is an error like any other */
    job->error = archive_file_append(job->path, buffer_slice(&job->records));
    eventfd_write(finished_fd, 1);
    return NULL;
}

static void start_job(struct job *job)
{
    int error = pthread_create(&thread, NULL, write_job, job);
    thread_started = error == 0;
    if (error) {
        job->error = error;
        eventfd_write(finished_fd, 1);
    }
}

static void on_finished(evutil_socket_t fd, short events, void *context)
{
    (void)events, (void)context;
    eventfd_t count;
    eventfd_read(fd, &count);
    if (thread_started)
        pthread_join(thread, NULL);
    struct job *job = jobs;
    jobs = job->next;
    if (jobs)
        start_job(jobs);

    const char *cause = job->error == ARCHIVE_FOREIGN ? "it holds something else" : strerror(job->error);
    char *error =
        job->error ? alloc_printf("ERR cannot write the sweep archive, so keys stay: %s", cause) : NULL;
    job->done(job->context, error);
    free(error);
    buffer_free(&job->records);
    free(job->path);
    free(job);
}

void archive_append(struct buffer *records, void (*done)(void *context, const char *error), void *context)
{
    struct job *job = alloc_zeroed(sizeof *job);
    const char *path = settings->sweep_archive; /* a reload may have removed it since the keys were dumped */
    *job = (struct job){.path = alloc_printf("%s", path ? path : ""), .done = done, .context = context};
    buffer_move(&job->records, records);
    LL_APPEND(jobs, job);
    if (jobs == job)
        start_job(job);
}

static void on_mended(void *context, const char *error)
{
    (void)context;
    if (error)
        log_warning("%s", error);
}

void archive_start(void)
{
    finished_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (finished_fd < 0)
        err(1, "cannot create an event descriptor");
    event_add(event_new(loop_base(), finished_fd, EV_READ | EV_PERSIST, on_finished, NULL), NULL);
    if (settings->sweep_archive)
        archive_append(&(struct buffer){0}, on_mended, NULL);
}

int64_t archive_max_key_size(void)
{
    return MIN(settings->sweep_archive_max_key_size, (int64_t)facts.max_bulk_size);
}
