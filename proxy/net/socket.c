#include "net/socket.h"

#include "base/loop.h"
#include "base/metrics.h"
#include "settings/address.h"
#include "settings/settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <event2/util.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

enum {
    KEEP_ALIVE_IDLE_S = 30,
    KEEP_ALIVE_INTERVAL_S = 10,
    KEEP_ALIVE_PROBES = 3,
};

int socket_new(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

void socket_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_IDLE_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEP_ALIVE_INTERVAL_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEP_ALIVE_PROBES}, sizeof(int));
}

bool socket_unix_target(const struct address *address, struct unix_target *target)
{
    *target = (struct unix_target){
        .info = {.ai_family = AF_UNIX,
                 .ai_addr = (struct sockaddr *)&target->path,
                 .ai_addrlen = sizeof target->path},
        .path = {.sun_family = AF_UNIX},
    };
    return memccpy(target->path.sun_path, address->host, '\0', sizeof target->path.sun_path) != NULL;
}

bool socket_host_is_numeric(const char *host)
{
    struct in6_addr parsed;
    return inet_pton(AF_INET, host, &parsed) == 1 || inet_pton(AF_INET6, host, &parsed) == 1;
}

/* Who is at either end */

struct address peer_address(const struct sockaddr *raw, socklen_t size)
{
    struct address address = {0};
    char port[8] = "";
    getnameinfo(raw, size, address.host, sizeof address.host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    address.port = (int)strtol(port, NULL, 10);
    return address;
}

bool peer_is_loopback(const struct address *address)
{
    return strcmp(address->host, "127.0.0.1") == 0 || strcmp(address->host, "::1") == 0;
}

struct address peer_own_address(int fd)
{
    struct sockaddr_storage raw = {0};
    socklen_t size = sizeof raw;
    getsockname(fd, (struct sockaddr *)&raw, &size);
    return raw.ss_family == AF_UNIX ? (struct address){.is_unix = true}
                                    : peer_address((struct sockaddr *)&raw, size);
}

bool peer_sees_local_client(int fd)
{
    struct address own = peer_own_address(fd);
    return own.is_unix || peer_is_loopback(&own);
}

const char *peer_sees_name(int fd, char text[ADDRESS_TEXT_SIZE])
{
    struct address own = peer_own_address(fd);
    return address_format(&own, text);
}

/* Listening */

/* Making the listening sockets for an address. A name may need several. */

/* Takes a non-blocking socket that listens. `address` is numeric, and has the port that was really given. */
typedef void (*binding_done)(int fd, const struct address *address);

enum {
    BACKLOG = 65535, /* the kernel lowers it to net.core.somaxconn */
};

struct socket_file {
    struct address address;
    ino_t inode; /* tells our socket from a successor's at the same path */
    struct socket_file *next;
};

static struct socket_file *files;

/* 0 if no socket is there. */
static ino_t socket_file_at(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void remember_file(const struct address *address)
{
    struct socket_file *file = alloc_zeroed(sizeof *file);
    *file = (struct socket_file){*address, socket_file_at(address->host), NULL};
    LL_PREPEND(files, file);
}

/* Removes the files of this process's Unix sockets, except those that a successor has taken over. */
static void binding_remove_files(void)
{
    while (files) {
        struct socket_file *file = files;
        files = file->next;
        if (file->inode == socket_file_at(file->address.host))
            unlink(file->address.host);
        free(file);
    }
}

/* Returns 0 or an errno. */
static int listen_at(const struct addrinfo *target, const struct address *address, binding_done done)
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
    struct address bound = address->is_unix ? *address : peer_own_address(fd);
    bound.tls = address->tls;
    done(fd, &bound);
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
static const char *listen_unix(const struct address *address, binding_done done)
{
    struct unix_target target;
    if (!socket_unix_target(address, &target))
        return strerror(ENAMETOOLONG);
    if (socket_file_at(address->host) && (settings->reuse_port || nobody_listens(&target.info)))
        unlink(address->host);
    int error = listen_at(&target.info, address, done);
    if (error)
        return strerror(error);
    remember_file(address);
    return NULL;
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
static int listen_at_all(const struct addrinfo *targets, const struct address *address, binding_done done)
{
    int result = EADDRNOTAVAIL;
    for (const struct addrinfo *target = targets; target; target = target->ai_next) {
        int error = is_repeated(target) ? EADDRNOTAVAIL : listen_at(target, address, done);
        if (error == 0)
            result = 0;
        else if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT)
            return error;
    }
    return result;
}

static const char *listen_tcp(const struct address *address, binding_done done)
{
    char port[16];
    (void)snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *targets = NULL;
    int error = getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &targets);
    if (error)
        return gai_strerror(error);
    error = listen_at_all(targets, address, done);
    freeaddrinfo(targets);
    return error ? strerror(error) : NULL;
}

/* Calls `done` for each socket. False, after logging why, if the address cannot be bound. */
static bool binding_open(const struct address *address, binding_done done)
{
    const char *error = address->is_unix ? listen_unix(address, done) : listen_tcp(address, done);
    char name[ADDRESS_TEXT_SIZE];
    if (error)
        log_error("cannot listen on %s: %s", address_format(address, name), error);
    return !error;
}

/* Accepting */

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
