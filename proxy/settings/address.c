#include "settings/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

enum {
    LAST_PORT = 65535,
};

static const char *parse_path(struct slice path, struct address *address)
{
    if (path.size == 0 || memchr(path.data, '\0', path.size))
        return "the socket's path is missing";
    if (path.size >= sizeof((struct sockaddr_un){0}).sun_path)
        return "the socket's path is longer than 107 bytes";
    memcpy(address->host, path.data, path.size);
    address->is_unix = true;
    return NULL;
}

static bool is_ipv6(const char *host)
{
    char without_zone[ADDRESS_HOST_SIZE];
    struct in6_addr parsed;
    (void)snprintf(without_zone, sizeof without_zone, "%.*s", (int)strcspn(host, "%"), host);
    return inet_pton(AF_INET6, without_zone, &parsed) == 1;
}

static const char *parse_host(struct slice host, struct address *address)
{
    bool bracketed = host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    if (bracketed)
        host = (struct slice){host.data + 1, host.size - 2};
    if (host.size == 0)
        return "the host is missing";
    if (host.size >= sizeof address->host)
        return "the host is too long";
    struct slice marks = slice_of(bracketed ? ".-_:%" : ".-_");
    for (size_t i = 0; i < host.size; i++) {
        if (!isalnum((unsigned char)host.data[i]) && !memchr(marks.data, host.data[i], marks.size))
            return "the host is not a name, an IPv4 address or an IPv6 address in brackets";
    }
    memcpy(address->host, host.data, host.size);
    return bracketed && !is_ipv6(address->host) ? "what stands in brackets is not an IPv6 address" : NULL;
}

const char *address_parse(struct slice text, struct address *address)
{
    *address = (struct address){0};
    if (slice_take_prefix(&text, "unix:"))
        return parse_path(text, address);

    const char *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
    if (!colon || text.data[text.size - 1] == ']')
        return "both a host and a port are needed";
    size_t host_size = (size_t)(colon - text.data);
    int64_t port;
    if (!slice_to_integer(slice_from(text, host_size + 1), &port) || port < 0 || port > LAST_PORT)
        return "the port is not a number up to 65535";
    address->port = (int)port;
    return parse_host((struct slice){text.data, host_size}, address);
}

const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    if (address->is_unix)
        (void)snprintf(text, ADDRESS_TEXT_SIZE, "unix:%s", address->host);
    else if (strchr(address->host, ':'))
        (void)snprintf(text, ADDRESS_TEXT_SIZE, "[%s]:%d", address->host, address->port);
    else
        (void)snprintf(text, ADDRESS_TEXT_SIZE, "%s:%d", address->host, address->port);
    return text;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->port == b->port && a->is_unix == b->is_unix && strcmp(a->host, b->host) == 0;
}

bool address_is_loopback(const struct address *address)
{
    struct in_addr parsed;
    return address->is_unix || slice_is(slice_of(address->host), "localhost") ||
           strcmp(address->host, "::1") == 0 ||
           (inet_pton(AF_INET, address->host, &parsed) == 1 && ntohl(parsed.s_addr) >> 24 == IN_LOOPBACKNET);
}

void address_list_add(struct address_list *list, const struct address *address)
{
    list->at = alloc_resize(list->at, (list->count + 1) * sizeof *list->at);
    list->at[list->count++] = *address;
}

void address_list_format(const struct address_list *list, const char *separator, struct buffer *out)
{
    char text[ADDRESS_TEXT_SIZE];
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%s", i ? separator : "", address_format(&list->at[i], text));
}

/* The upstream setting */

enum {
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379,
};

enum scheme_kind {
    SCHEME_TCP,
    SCHEME_UNIX,
    SCHEME_SENTINEL,
};

static const struct scheme {
    const char *prefix;
    enum scheme_kind kind;
    bool tls;
} schemes[] = {
    {"redis://", SCHEME_TCP, false},
    {"valkey://", SCHEME_TCP, false},
    {"tcp://", SCHEME_TCP, false},
    {"rediss://", SCHEME_TCP, true},
    {"valkeys://", SCHEME_TCP, true},
    {"tls://", SCHEME_TCP, true},
    {"unix://", SCHEME_UNIX, false},
    {"redis+unix://", SCHEME_UNIX, false},
    {"sentinel://", SCHEME_SENTINEL, false},
    {"redis+sentinel://", SCHEME_SENTINEL, false},
    {"redis-sentinel://", SCHEME_SENTINEL, false},
    {"valkey+sentinel://", SCHEME_SENTINEL, false},
    {"rediss+sentinel://", SCHEME_SENTINEL, true},
    {"rediss-sentinel://", SCHEME_SENTINEL, true},
    {"valkeys+sentinel://", SCHEME_SENTINEL, true},
};

static const struct scheme *take_scheme(struct slice *text)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (slice_take_prefix(text, schemes[i].prefix))
            return &schemes[i];
    return NULL;
}

static struct slice without_spaces(struct slice text)
{
    while (text.size > 0 && text.data[0] == ' ')
        text = slice_from(text, 1);
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

/* Undoes percent-encoding. Empty text gives NULL. False if the result holds a NUL. */
static bool decode(struct slice text, char **decoded)
{
    if (text.size == 0)
        return true;
    char *encoded = alloc_copy(text.data, text.size);
    size_t size = 0;
    *decoded = evhttp_uridecode(encoded, 0, &size);
    free(encoded);
    return *decoded && strlen(*decoded) == size;
}

/* Takes all up to the last @, so that a password may hold @ and / as they are. */
static bool take_credentials(struct slice *rest, struct upstream_setting *upstream)
{
    const char *end = memrchr(rest->data, '@', rest->size);
    if (!end)
        return true;
    struct slice password = {rest->data, (size_t)(end - rest->data)}, user = {0};
    *rest = slice_from(*rest, password.size + 1);
    if (slice_contains(password, SLICE(":")))
        slice_split(&password, ':', &user);
    return decode(user, &upstream->user) && decode(password, &upstream->password);
}

static const char *add_server(struct slice text, bool tls, struct upstream_setting *upstream)
{
    struct address address;
    const char *problem = address_parse(text, &address);
    if (problem)
        return problem;
    address.tls = tls;
    address_list_add(&upstream->addresses, &address);
    return address.port == 0 && !address.is_unix ? "the port cannot be 0" : NULL;
}

/* Without a scheme the port is not optional, so that a misplaced word is not taken for a host. */
static const char *add_hosts(struct slice hosts, const struct scheme *scheme,
                             struct upstream_setting *upstream)
{
    const char *problem = hosts.size > 0 ? NULL : "the host is missing";
    for (struct slice host; !problem && slice_split(&hosts, ',', &host);) {
        struct buffer text = {0};
        host = without_spaces(host);
        buffer_append(&text, host);
        if (scheme && (!slice_contains(host, SLICE(":")) || host.data[host.size - 1] == ']'))
            buffer_printf(&text, ":%d", scheme->kind == SCHEME_SENTINEL ? SENTINEL_PORT : REDIS_PORT);
        problem = add_server(buffer_slice(&text), scheme && scheme->tls, upstream);
        buffer_free(&text);
    }
    return problem;
}

static const char *add_socket(struct slice path, struct upstream_setting *upstream)
{
    if (!slice_starts_with(path, SLICE("/")))
        return "the socket's path must be absolute, as in unix:///run/redis.sock";
    char *decoded = NULL;
    bool is_text = decode(path, &decoded);
    char *address = alloc_printf("unix:%s", is_text ? decoded : "");
    const char *problem = add_server(slice_of(address), false, upstream);
    free(address);
    free(decoded);
    return problem;
}

static const char *check_database(struct slice path)
{
    return path.size == 0 || slice_is(path, "0") || slice_is(path, "0/")
               ? NULL
               : "the URL cannot hold a database or options: each client selects its own database";
}

/* The path is NAME or NAME/0, or as Lettuce writes it #NAME or 0#NAME. */
static const char *take_master_name(struct slice path, struct upstream_setting *upstream)
{
    struct slice name = {0}, database = {0};
    if (slice_take_prefix(&path, "#") || slice_take_prefix(&path, "0#")) {
        name = path;
    } else {
        slice_split(&path, '/', &name);
        database = path;
    }
    if (name.size == 0 || !decode(name, &upstream->master_name))
        return "the master's name is missing";
    return slice_contains(name, SLICE("#")) ? "the URL cannot hold a database: write # in a name as %23"
                                            : check_database(database);
}

static const char *parse_url(struct slice rest, const struct scheme *scheme,
                             struct upstream_setting *upstream)
{
    bool is_bare_path = scheme->kind == SCHEME_UNIX && slice_starts_with(rest, SLICE("/"));
    if (!is_bare_path && !take_credentials(&rest, upstream))
        return "the user or the password holds a NUL";
    struct slice path = {0}, hosts = {0};
    slice_split(&rest, '?', &path);
    if (rest.size > 0 && !slice_is(rest, "db=0"))
        return "the URL cannot hold options, which follow its ?: TLS has the upstream-tls-* settings, the "
               "password has upstream-password, and each client selects its own database";
    if (scheme->kind == SCHEME_UNIX)
        return add_socket(path, upstream);
    hosts = (struct slice){path.data, 0};
    while (hosts.size < path.size && path.data[hosts.size] != '/' && path.data[hosts.size] != '#')
        hosts.size++;
    path = slice_from(path, hosts.size);
    slice_take_prefix(&path, "/");
    const char *problem = add_hosts(hosts, scheme, upstream);
    if (problem)
        return problem;
    return scheme->kind == SCHEME_SENTINEL ? take_master_name(path, upstream) : check_database(path);
}

/* Where the first URL ends. A password may hold a comma, but hardly one with a scheme behind it. */
static size_t first_url_size(struct slice text)
{
    for (size_t size = 0; size < text.size; size++) {
        if (text.data[size] != ',' && text.data[size] != ';')
            continue;
        struct slice next = without_spaces(slice_from(text, size + 1));
        if (take_scheme(&next))
            return size;
    }
    return text.size;
}

static bool agrees(const char *first, const char *other)
{
    return !other || (first && strcmp(first, other) == 0);
}

static const char *add_url(struct slice url, const struct scheme *first, struct upstream_setting *upstream)
{
    const struct scheme *scheme = take_scheme(&url);
    struct upstream_setting other = {0};
    bool is_alike = scheme->kind == first->kind && scheme->tls == first->tls;
    const char *problem = is_alike ? parse_url(url, scheme, &other) : "the URLs' schemes differ";
    if (!problem && !(agrees(upstream->user, other.user) && agrees(upstream->password, other.password)))
        problem = "the URLs' users or passwords differ, and all nodes of a Cluster need the same";
    for (size_t i = 0; !problem && i < other.addresses.count; i++)
        address_list_add(&upstream->addresses, &other.addresses.at[i]);
    upstream_url_free(&other);
    return problem;
}

const char *upstream_url_parse(struct slice text, struct upstream_setting *upstream)
{
    const struct scheme *scheme = take_scheme(&text);
    if (!scheme && slice_contains(text, SLICE("://")))
        return "the URL's scheme is unknown";
    if (!scheme)
        return slice_take_prefix(&(struct slice){text.data, text.size}, "unix:")
                   ? add_server(text, false, upstream)
                   : add_hosts(text, NULL, upstream);

    size_t size = first_url_size(text);
    if (size < text.size && scheme->kind == SCHEME_SENTINEL)
        return "it holds several URLs, joined by ; or a comma. List the sentinels in one, and end it with "
               "the master's name and not a database: sentinel://:password@host1,host2/NAME";
    const char *problem = parse_url((struct slice){text.data, size}, scheme, upstream);
    while (!problem && size < text.size) {
        text = without_spaces(slice_from(text, size + 1));
        size = first_url_size(text);
        problem = add_url((struct slice){text.data, size}, scheme, upstream);
    }
    return problem;
}

void upstream_url_format(const struct upstream_setting *upstream, struct buffer *out)
{
    const struct address *first = &upstream->addresses.at[0];
    bool signs_in = upstream->user || upstream->password;
    if (upstream->master_name || (!first->is_unix && (first->tls || signs_in))) {
        buffer_printf(out, "%s://", upstream->master_name ? "sentinel" : first->tls ? "rediss" : "redis");
        if (signs_in)
            buffer_printf(out, "%s:" SECRET_MASK "@", upstream->user ? upstream->user : "");
    }
    address_list_format(&upstream->addresses, ",", out);
    if (upstream->master_name)
        buffer_printf(out, "/%s", upstream->master_name);
}

void upstream_url_free(struct upstream_setting *upstream)
{
    free(upstream->addresses.at);
    free(upstream->master_name);
    free(upstream->user);
    free(upstream->password);
}
