#include "net/listener.h"

#include "base/loop.h"
#include "base/stats.h"
#include "net/binding.h"
#include "net/peer.h"
#include "net/socket.h"
#include "settings/settings.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

enum {
    ACCEPT_PAUSE_US = 100 * MILLISECOND_US,
    MOST_RESERVED_DESCRIPTORS = 128,
};

struct listener {
    struct evconnlistener *accepting;
    struct address address;
    struct listener *next;
};

static struct listener *for_clients, *for_http;
static void (*accept_handler)(const struct accepted *accepted);
static struct evhttp *http_server;

/* The kernel gives out the lowest free descriptor. Keeping clients off the highest ones leaves those for
 * connections to Redis, so that a crowd cannot keep the proxy from reconnecting. */
static bool is_reserved(int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (rlim_t)fd >= limit.rlim_cur - MIN(limit.rlim_cur / 4, MOST_RESERVED_DESCRIPTORS);
}

static void turn_away(const struct accepted *accepted)
{
    struct slice error = SLICE("-ERR max number of clients reached\r\n");
    stats.connections_rejected++;
    log_warning("turning client %s away: too few file descriptors are left", accepted->peer);
    if (!accepted->tls)
        send(accepted->fd, error.data, error.size, MSG_NOSIGNAL);
    close(accepted->fd);
}

static void on_connection(struct evconnlistener *accepting, evutil_socket_t fd, struct sockaddr *from,
                          int size, void *context)
{
    (void)accepting;
    const struct listener *listener = context;
    char name[ADDRESS_TEXT_SIZE];
    struct accepted accepted = {.fd = fd, .tls = listener->address.tls, .local = true, .peer = name};
    if (listener->address.is_unix) {
        (void)snprintf(name, sizeof name, "%s:0", listener->address.host);
    } else {
        struct address peer = peer_address(from, (socklen_t)size);
        address_format(&peer, name);
        accepted.local = peer_is_loopback(&peer);
        socket_tune(fd);
    }
    if (is_reserved(fd))
        turn_away(&accepted);
    else
        accept_handler(&accepted);
}

static void resume_all(const struct listener *listener)
{
    for (; listener; listener = listener->next)
        evconnlistener_enable(listener->accepting);
}

static void resume_accepting(void *unused)
{
    (void)unused;
    resume_all(for_clients);
    resume_all(for_http);
}

/* Without a free descriptor the socket stays readable, and the loop would spin. */
static void on_accept_failed(struct evconnlistener *accepting, void *context)
{
    (void)context;
    log_warning("cannot accept a client, who is left waiting: %s", strerror(errno));
    evconnlistener_disable(accepting);
    loop_after(ACCEPT_PAUSE_US, resume_accepting, NULL);
}

static struct listener *listener_new(int fd, const struct address *address)
{
    struct listener *listener = alloc_zeroed(sizeof *listener);
    listener->address = *address;
    listener->accepting = evconnlistener_new(loop_base(), on_connection, listener,
                                             LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evconnlistener_set_error_cb(listener->accepting, on_accept_failed);
    return listener;
}

static void add_for_clients(int fd, const struct address *address)
{
    struct listener *listener = listener_new(fd, address);
    LL_PREPEND(for_clients, listener);
    char name[ADDRESS_TEXT_SIZE];
    log_info("listening on %s%s", address_format(address, name), address->tls ? " with TLS" : "");
}

static void add_for_http(int fd, const struct address *address)
{
    struct listener *listener = listener_new(fd, address);
    LL_PREPEND(for_http, listener);
    evhttp_bind_listener(http_server, listener->accepting);
    char name[ADDRESS_TEXT_SIZE];
    log_info("serving HTTP on %s", address_format(address, name));
}

static bool listen_on_all(const struct address_list *addresses, binding_done add)
{
    for (size_t i = 0; i < addresses->count; i++) {
        if (!binding_open(&addresses->at[i], add)) {
            listeners_stop();
            return false;
        }
    }
    return true;
}

bool listeners_start(void (*on_accept)(const struct accepted *accepted))
{
    accept_handler = on_accept;
    return listen_on_all(&settings->listen, add_for_clients) &&
           listen_on_all(&settings->tls_listen, add_for_clients);
}

bool listeners_start_http(const struct address_list *addresses, struct evhttp *http)
{
    http_server = http;
    return listen_on_all(addresses, add_for_http);
}

void listeners_stop(void)
{
    binding_remove_files();
    while (for_clients) {
        struct listener *listener = for_clients;
        for_clients = listener->next;
        evconnlistener_free(listener->accepting);
        free(listener);
    }
}
