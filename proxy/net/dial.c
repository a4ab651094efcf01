#include "net/dial.h"

#include "base/loop.h"
#include "net/socket.h"
#include "settings/settings.h"

#include <errno.h>
#include <event2/dns.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FULL_BACKLOG_PAUSE_US = 5 * MILLISECOND_US,
};

struct dial {
    struct address address;
    dial_done done; /* NULL once it has run or the dial is cancelled */
    void *context;
    int64_t deadline_us;
    struct event step; /* whatever the dial waits for now */
    int fd;

    bool looking_up; /* the resolver holds the dial, which is therefore freed by its answer */
    struct addrinfo *found;
    struct unix_target unix_target;
    const struct addrinfo *target; /* being tried, with the others behind it */
    const char *error;
};

static void try_target(evutil_socket_t unused, short events, void *context);

/* Goes on with `next` after the delay, or sooner if there is a socket and its connect ends. */
static void await(struct dial *dial, int64_t delay_us, event_callback_fn next)
{
    struct timeval delay = {0};
    if (delay_us > 0)
        delay = (struct timeval){delay_us / SECOND_US, delay_us % SECOND_US};
    event_assign(&dial->step, loop_base(), dial->fd, dial->fd < 0 ? 0 : EV_WRITE, next, dial);
    event_add(&dial->step, &delay);
}

static void drop_socket(struct dial *dial)
{
    if (dial->fd >= 0)
        close(dial->fd);
    dial->fd = -1;
}

void dial_cancel(struct dial *dial)
{
    event_del(&dial->step);
    drop_socket(dial);
    dial->done = NULL;
    if (dial->looking_up)
        return;
    if (dial->found)
        evutil_freeaddrinfo(dial->found);
    free(dial);
}

static void finish(struct dial *dial)
{
    dial_done done = dial->done;
    void *context = dial->context;
    int fd = dial->fd;
    const char *error = fd < 0 ? dial->error : NULL;
    if (fd >= 0 && !dial->address.is_unix)
        socket_tune(fd);
    dial->fd = -1;
    dial_cancel(dial);
    done(context, fd, error);
}

static void give_up_target(struct dial *dial, int error)
{
    drop_socket(dial);
    dial->error = strerror(error);
    /* A Unix socket whose backlog is full refuses at once, where TCP would try again. */
    bool busy = error == EAGAIN && dial->address.is_unix;
    if (!busy)
        dial->target = dial->target->ai_next;
    await(dial, busy ? FULL_BACKLOG_PAUSE_US : 0, try_target);
}

static void on_connect_ended(evutil_socket_t fd, short events, void *context)
{
    int error = ETIMEDOUT;
    if (events & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error)
        give_up_target(context, error);
    else
        finish(context);
}

/* The addresses share the time that is left, so that a silent one cannot hide those behind it. */
static int64_t time_for_target(const struct dial *dial)
{
    int64_t targets = 1;
    for (const struct addrinfo *other = dial->target->ai_next; other; other = other->ai_next)
        targets++;
    return (dial->deadline_us - clock_now_us()) / targets;
}

static void try_target(evutil_socket_t unused, short events, void *context)
{
    (void)unused, (void)events;
    struct dial *dial = context;
    const struct addrinfo *target = dial->target;
    if (!target || clock_now_us() >= dial->deadline_us) {
        finish(dial);
        return;
    }
    dial->fd = socket_new(target->ai_family);
    if (dial->fd < 0 || (connect(dial->fd, target->ai_addr, target->ai_addrlen) != 0 && errno != EINPROGRESS))
        give_up_target(dial, errno);
    else
        await(dial, time_for_target(dial), on_connect_ended);
}

static void on_looked_up(int result, struct addrinfo *found, void *context)
{
    struct dial *dial = context;
    dial->looking_up = false;
    dial->target = dial->found = found;
    if (!dial->done) {
        dial_cancel(dial);
        return;
    }
    if (result != 0)
        dial->error = evutil_gai_strerror(result);
    event_del(&dial->step);
    await(dial, 0, try_target);
}

/* evdns caches no answers, but it would keep the hosts file as it first read it. */
static struct evdns_base *resolver_for(const char *host)
{
    static struct evdns_base *resolver;
    if (!resolver)
        resolver = evdns_base_new(loop_base(), EVDNS_BASE_DISABLE_WHEN_INACTIVE);
    if (socket_host_is_numeric(host))
        return resolver;
    if (evdns_base_count_nameservers(resolver) == 0) {
        evdns_base_resolv_conf_parse(resolver, DNS_OPTIONS_ALL, _PATH_RESCONF);
        evdns_base_set_option(resolver, "randomize-case", "0");
    }
    evdns_base_clear_host_addresses(resolver);
    evdns_base_load_hosts(resolver, _PATH_HOSTS);
    return resolver;
}

static void look_up(struct dial *dial)
{
    char port[16];
    (void)snprintf(port, sizeof port, "%d", dial->address.port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    dial->looking_up = true;
    dial->error = "the name was not resolved in time";
    await(dial, dial->deadline_us - clock_now_us(), try_target);
    evdns_getaddrinfo(resolver_for(dial->address.host), dial->address.host, port, &hints, on_looked_up, dial);
}

struct dial *dial_start(const struct address *address, dial_done done, void *context)
{
    struct dial *dial = alloc_zeroed(sizeof *dial);
    *dial = (struct dial){.address = *address, .done = done, .context = context, .fd = -1};
    dial->deadline_us = clock_now_us() + settings->connect_timeout_ms * MILLISECOND_US;
    if (!address->is_unix) {
        look_up(dial);
        return dial;
    }
    if (socket_unix_target(address, &dial->unix_target))
        dial->target = &dial->unix_target.info;
    dial->error = strerror(dial->target ? ETIMEDOUT : ENAMETOOLONG);
    await(dial, 0, try_target);
    return dial;
}
