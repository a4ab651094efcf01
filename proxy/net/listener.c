#include "net/listener.h"

#include "base/loop.h"
#include "net/peer.h"
#include "net/socket.h"
#include "settings/settings.h"

#include <errno.h>
#include <event2/listener.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

enum {
    BACKLOG = 65535, /* the kernel lowers it to net.core.somaxconn */
    ACCEPT_PAUSE_US = 100 * MILLISECOND_US,
};

struct listener {
    struct evconnlistener *accepting;
    struct address address;
    ino_t socket_file; /* tells our Unix socket from a successor's at the same path */
    struct listener *next;
};

static struct listener *listeners;
static void (*accept_handler)(const struct accepted *accepted);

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
    accept_handler(&accepted);
}

static void resume_accepting(void *unused)
{
    (void)unused;
    for (const struct listener *listener = listeners; listener; listener = listener->next)
        evconnlistener_enable(listener->accepting);
}

/* Without a free descriptor the socket stays readable, and the loop would spin. */
static void on_accept_failed(struct evconnlistener *accepting, void *context)
{
    (void)context;
    log_warning("cannot accept a client, who is left waiting: %s", strerror(errno));
    evconnlistener_disable(accepting);
    loop_after(ACCEPT_PAUSE_US, resume_accepting, NULL);
}

static ino_t socket_file_at(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void add_listener(int fd, const struct address *address)
{
    struct listener *listener = alloc_zeroed(sizeof *listener);
    listener->address = *address;
    if (address->is_unix) {
        listener->socket_file = socket_file_at(address->host);
    } else {
        struct sockaddr_storage bound;
        socklen_t size = sizeof bound;
        getsockname(fd, (struct sockaddr *)&bound, &size);
        listener->address = peer_address((struct sockaddr *)&bound, size);
        listener->address.tls = address->tls;
    }
    listener->accepting = evconnlistener_new(loop_base(), on_connection, listener,
                                             LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evconnlistener_set_error_cb(listener->accepting, on_accept_failed);
    LL_APPEND(listeners, listener);
    char name[ADDRESS_TEXT_SIZE];
    log_info("listening on %s%s", address_format(&listener->address, name), address->tls ? " with TLS" : "");
}

/* Returns 0 or an errno. */
static int listen_at(const struct addrinfo *target, const struct address *address)
{
    int fd = socket_new(target->ai_family);
    if (fd < 0)
        return errno;
    evutil_make_listen_socket_reuseable(fd);
    if (target->ai_family == AF_INET6)
        evutil_make_listen_socket_ipv6only(fd);
    if (settings->reuse_port && !address->is_unix)
        evutil_make_listen_socket_reuseable_port(fd);
    if (bind(fd, target->ai_addr, target->ai_addrlen) != 0 || listen(fd, BACKLOG) != 0) {
        int error = errno;
        close(fd);
        return error;
    }
    add_listener(fd, address);
    return 0;
}

static bool nobody_listens(const struct addrinfo *target)
{
    int fd = socket_new(target->ai_family);
    if (fd < 0)
        return false;
    bool refused = connect(fd, target->ai_addr, target->ai_addrlen) != 0 && errno == ECONNREFUSED;
    close(fd);
    return refused;
}

/* With reuse-port a new proxy takes the path over from a running one, which keeps its clients. */
static const char *listen_unix(const struct address *address)
{
    struct unix_target target;
    if (!socket_unix_target(address, &target))
        return strerror(ENAMETOOLONG);
    if (socket_file_at(address->host) && (settings->reuse_port || nobody_listens(&target.info)))
        unlink(address->host);
    int error = listen_at(&target.info, address);
    return error ? strerror(error) : NULL;
}

static bool is_repeated(const struct addrinfo *target)
{
    for (const struct addrinfo *other = target->ai_next; other; other = other->ai_next)
        if (other->ai_addrlen == target->ai_addrlen &&
            memcmp(other->ai_addr, target->ai_addr, target->ai_addrlen) == 0)
            return true;
    return false;
}

/* A name is served on each of its addresses that this machine has. */
static int listen_at_all(const struct addrinfo *targets, const struct address *address)
{
    int result = EADDRNOTAVAIL;
    for (const struct addrinfo *target = targets; target; target = target->ai_next) {
        int error = is_repeated(target) ? EADDRNOTAVAIL : listen_at(target, address);
        if (error == 0)
            result = 0;
        else if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT)
            return error;
    }
    return result;
}

static const char *listen_tcp(const struct address *address)
{
    char port[16];
    (void)snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *targets = NULL;
    int error = getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &targets);
    if (error)
        return gai_strerror(error);
    error = listen_at_all(targets, address);
    freeaddrinfo(targets);
    return error ? strerror(error) : NULL;
}

static bool listen_on_list(const struct address_list *list, bool tls)
{
    for (size_t i = 0; i < list->count; i++) {
        struct address address = list->at[i];
        address.tls = tls;
        const char *error = address.is_unix ? listen_unix(&address) : listen_tcp(&address);
        if (error) {
            char name[ADDRESS_TEXT_SIZE];
            log_error("cannot listen on %s: %s", address_format(&address, name), error);
            return false;
        }
    }
    return true;
}

bool listeners_start(void (*on_accept)(const struct accepted *accepted))
{
    accept_handler = on_accept;
    if (listen_on_list(&settings->listen, false) && listen_on_list(&settings->tls_listen, true))
        return true;
    listeners_stop();
    return false;
}

void listeners_stop(void)
{
    while (listeners) {
        struct listener *listener = listeners;
        listeners = listener->next;
        if (listener->socket_file && listener->socket_file == socket_file_at(listener->address.host))
            unlink(listener->address.host);
        evconnlistener_free(listener->accepting);
        free(listener);
    }
}
