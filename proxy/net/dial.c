#include "net/dial.h"

#include "base/loop.h"
#include "net/socket.h"
#include "settings/settings.h"

#include <err.h>
#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* getaddrinfo blocks, so each query has a thread, which hands it back through a pipe and touches nothing
 * else. All who want an address while it is being looked up share that query. libevent's resolver is no
 * choice: it cannot fetch a truncated answer over TCP.
 *
 * Some networks drop questions for IPv6 addresses, and getaddrinfo then withholds the IPv4 ones for many
 * seconds. So a slow query is joined by one for IPv4 alone, and the first to find addresses wins. */

enum {
    SLOW_QUERY_US = 200 * MILLISECOND_US,
};

struct query {
    struct address address;
    int family;
    int64_t started_us;
    int status; /* this and `found` belong to the thread while it runs */
    struct addrinfo *found;
    struct query *prev, *next;
};

struct resolution {
    struct address address;
    resolver_done done;
    void *context;
    struct timer *slow;
    bool is_answered;
    struct resolution *prev, *next;
};

static struct query *queries;
static struct resolution *resolutions;
static int finished[2];

void resolver_cancel(struct resolution *resolution)
{
    DL_DELETE(resolutions, resolution);
    timer_free(resolution->slow);
    free(resolution);
}

static void answer(const struct query *query)
{
    /* A callback may cancel any resolution, or start one that needs a newer answer. */
    struct resolution *resolution;
    DL_FOREACH (resolutions, resolution)
        resolution->is_answered = address_equal(&resolution->address, &query->address);
    for (;;) {
        DL_SEARCH_SCALAR(resolutions, resolution, is_answered, true);
        if (!resolution)
            return;
        struct resolution ended = *resolution;
        resolver_cancel(resolution);
        ended.done(ended.context, query->found, query->found ? NULL : gai_strerror(query->status));
    }
}

static void on_finished(evutil_socket_t fd, short events, void *context)
{
    (void)events, (void)context;
    struct query *query;
    if (read(fd, &query, sizeof(struct query *)) != sizeof(struct query *))
        return;
    DL_DELETE(queries, query);
    if (query->found || query->family == AF_UNSPEC)
        answer(query);
    if (query->found)
        freeaddrinfo(query->found);
    free(query);
}

static void hand_back(struct query *query)
{
    if (write(finished[1], &query, sizeof(struct query *)) != sizeof(struct query *))
        err(1, "cannot hand back a name's addresses");
}

static void *run_query(void *context)
{
    struct query *query = context;
    char port[16];
    (void)snprintf(port, sizeof port, "%d", query->address.port);
    const struct addrinfo hints = {.ai_family = query->family, .ai_socktype = SOCK_STREAM};
    query->status = getaddrinfo(query->address.host, port, &hints, &query->found);
    hand_back(query);
    return NULL;
}

static struct query *query_for(const struct address *address, int family)
{
    struct query *query;
    DL_FOREACH (queries, query)
        if (query->family == family && address_equal(&query->address, address))
            return query;
    query = alloc_zeroed(sizeof *query);
    *query = (struct query){*address, family, clock_now_us(), .status = EAI_AGAIN};
    DL_APPEND(queries, query);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_query, query) == 0)
        pthread_detach(thread);
    else
        hand_back(query);
    return query;
}

static void on_slow(void *context)
{
    query_for(&((struct resolution *)context)->address, AF_INET);
}

void resolver_init(void)
{
    if (pipe2(finished, O_CLOEXEC) != 0)
        err(1, "cannot create a pipe");
    event_add(event_new(loop_base(), finished[0], EV_READ | EV_PERSIST, on_finished, NULL), NULL);
}

struct resolution *resolver_start(const struct address *address, resolver_done done, void *context)
{
    struct resolution *resolution = alloc_zeroed(sizeof *resolution);
    *resolution = (struct resolution){*address, done, context, .slow = timer_new(on_slow, resolution)};
    DL_APPEND(resolutions, resolution);
    timer_start(resolution->slow, query_for(address, AF_UNSPEC)->started_us + SLOW_QUERY_US - clock_now_us());
    return resolution;
}

/* Connecting */

enum {
    FULL_BACKLOG_PAUSE_US = 5 * MILLISECOND_US,
};

struct target {
    struct sockaddr_storage address;
    socklen_t size;
};

struct dial {
    bool is_unix;
    dial_done done;
    void *context;
    int64_t deadline_us;
    struct timer *step; /* gives up the connect in progress, or else starts the next */
    struct resolution *resolution;
    struct target *targets;
    size_t target_count, tried;
    int fd; /* -1 unless a connect is in progress */
    struct event connected;
    const char *error;
};

static void drop_socket(struct dial *dial)
{
    if (dial->fd < 0)
        return;
    event_del(&dial->connected);
    close(dial->fd);
    dial->fd = -1;
}

void dial_cancel(struct dial *dial)
{
    drop_socket(dial);
    timer_free(dial->step);
    if (dial->resolution)
        resolver_cancel(dial->resolution);
    free(dial->targets);
    free(dial);
}

static void finish(struct dial *dial)
{
    struct dial ended = *dial;
    if (ended.fd >= 0 && !ended.is_unix)
        socket_tune(ended.fd);
    dial->fd = -1;
    dial_cancel(dial);
    ended.done(ended.context, ended.fd, ended.fd < 0 ? ended.error : NULL);
}

static void give_up_target(struct dial *dial, int error)
{
    drop_socket(dial);
    dial->error = strerror(error);
    /* A Unix socket whose backlog is full refuses at once, where TCP would try again. */
    bool busy = error == EAGAIN && dial->is_unix;
    dial->tried += busy ? 0 : 1;
    timer_start(dial->step, busy ? FULL_BACKLOG_PAUSE_US : 0);
}

static void on_connect_ended(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error)
        give_up_target(context, error);
    else
        finish(context);
}

static void try_target(struct dial *dial, const struct target *target)
{
    dial->fd = socket_new(target->address.ss_family);
    if (dial->fd >= 0)
        event_assign(&dial->connected, loop_base(), dial->fd, EV_WRITE, on_connect_ended, dial);
    if (dial->fd < 0 || (connect(dial->fd, (const struct sockaddr *)&target->address, target->size) != 0 &&
                         errno != EINPROGRESS)) {
        give_up_target(dial, errno);
        return;
    }
    event_add(&dial->connected, NULL);
    /* The addresses share the time that is left, so that a silent one cannot hide those behind it. */
    timer_start(dial->step,
                (dial->deadline_us - clock_now_us()) / (int64_t)(dial->target_count - dial->tried));
}

static void on_step(void *context)
{
    struct dial *dial = context;
    if (dial->fd >= 0)
        give_up_target(dial, ETIMEDOUT);
    else if (dial->tried == dial->target_count || clock_now_us() >= dial->deadline_us)
        finish(dial);
    else
        try_target(dial, &dial->targets[dial->tried]);
}

static void take_targets(void *context, const struct addrinfo *found, const char *error)
{
    struct dial *dial = context;
    dial->resolution = NULL;
    dial->error = found ? strerror(ETIMEDOUT) : error;
    for (; found; found = found->ai_next) {
        dial->targets = alloc_resize(dial->targets, (dial->target_count + 1) * sizeof *dial->targets);
        struct target *target = &dial->targets[dial->target_count++];
        target->size = found->ai_addrlen;
        memcpy(&target->address, found->ai_addr, found->ai_addrlen);
    }
    timer_start(dial->step, 0);
}

static bool take_numeric_target(struct dial *dial, const struct address *address)
{
    char port[16];
    (void)snprintf(port, sizeof port, "%d", address->port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(address->host, port, &hints, &found) != 0)
        return false;
    take_targets(dial, found, NULL);
    freeaddrinfo(found);
    return true;
}

struct dial *dial_start(const struct address *address, dial_done done, void *context)
{
    struct dial *dial = alloc_zeroed(sizeof *dial);
    int64_t limit_us = settings->connect_timeout_ms * MILLISECOND_US;
    *dial = (struct dial){.is_unix = address->is_unix,
                          .done = done,
                          .context = context,
                          .deadline_us = clock_now_us() + limit_us,
                          .step = timer_new(on_step, dial),
                          .fd = -1,
                          .error = "the name was not resolved in time"};
    struct unix_target path;
    if (address->is_unix) {
        take_targets(dial, socket_unix_target(address, &path) ? &path.info : NULL, strerror(ENAMETOOLONG));
    } else if (!take_numeric_target(dial, address)) {
        dial->resolution = resolver_start(address, take_targets, dial);
        timer_start(dial->step, limit_us);
    }
    return dial;
}
