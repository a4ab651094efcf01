#include "settings/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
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
