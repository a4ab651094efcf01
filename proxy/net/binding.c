#include "net/binding.h"

#include "net/peer.h"
#include "net/socket.h"
#include "settings/settings.h"

#include <errno.h>
#include <event2/util.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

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

void binding_remove_files(void)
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

bool binding_open(const struct address *address, binding_done done)
{
    const char *error = address->is_unix ? listen_unix(address, done) : listen_tcp(address, done);
    char name[ADDRESS_TEXT_SIZE];
    if (error)
        log_error("cannot listen on %s: %s", address_format(address, name), error);
    return !error;
}
