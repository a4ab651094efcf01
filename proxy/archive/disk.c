#include "archive/disk.h"

#include "base/loop.h"

#include <err.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

struct job {
    disk_work work;
    disk_done done;
    void *context;
    int error;
    struct job *next;
};

/* The first is being worked on, and belongs to the thread until that signals its end. */
static struct job *jobs;
static pthread_t thread;
static bool thread_started;
static int finished_fd;

static void *work_on(void *context)
{
    struct job *job = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL); /* so that a file size limit is an error like any other */
    job->error = job->work(job->context);
    eventfd_write(finished_fd, 1);
    return NULL;
}

static void start_job(struct job *job)
{
    int error = pthread_create(&thread, NULL, work_on, job);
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
    job->done(job->context, job->error);
    free(job);
}

void disk_run(disk_work work, disk_done done, void *context)
{
    struct job *job = alloc_zeroed(sizeof *job);
    *job = (struct job){.work = work, .done = done, .context = context};
    LL_APPEND(jobs, job);
    if (jobs == job)
        start_job(job);
}

bool disk_is_idle(void)
{
    return jobs == NULL;
}

void disk_start(void)
{
    finished_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (finished_fd < 0)
        err(1, "cannot create an event descriptor");
    event_add(event_new(loop_base(), finished_fd, EV_READ | EV_PERSIST, on_finished, NULL), NULL);
}

int disk_write(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0)
            return errno;
        bytes = slice_from(bytes, (size_t)written);
    }
    return 0;
}

int disk_sync_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = fd < 0 || fsync(fd) != 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    return error;
}

int disk_make_folders_for(const char *path)
{
    int error = 0;
    for (const char *end = strchr(path + 1, '/'); end && !error; end = strchr(end + 1, '/')) {
        char *folder = alloc_copy(path, (size_t)(end - path)), *parent = alloc_printf("%s/..", folder);
        if (access(folder, F_OK) != 0)
            error = mkdir(folder, 0700) == 0 || errno == EEXIST ? disk_sync_folder(parent) : errno;
        free(parent);
        free(folder);
    }
    return error;
}
