#include "settings/upstream_url.h"

#include <event2/http.h>
#include <stdlib.h>

static const struct scheme {
    const char *prefix;
    const char *default_port;
    bool tls;
    bool sentinel;
} schemes[] = {
    {"redis://", "6379", false, false},
    {"rediss://", "6379", true, false},
    {"sentinel://", "26379", false, true},
};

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

static const char *add_host(struct slice host, const struct scheme *scheme, struct upstream_setting *upstream)
{
    struct buffer text = {0};
    buffer_append(&text, host);
    if (!slice_contains(host, SLICE(":")) || host.data[host.size - 1] == ']')
        buffer_printf(&text, ":%s", scheme->default_port);
    const char *problem = add_server(buffer_slice(&text), scheme->tls, upstream);
    buffer_free(&text);
    return problem;
}

static const char *parse_url(struct slice rest, const struct scheme *scheme,
                             struct upstream_setting *upstream)
{
    struct slice hosts = {0}, host;
    if (!take_credentials(&rest, upstream))
        return "the user or the password holds a NUL";
    if (!slice_split(&rest, '/', &hosts) || hosts.size == 0)
        return "the host is missing";
    while (slice_split(&hosts, ',', &host)) {
        const char *problem = add_host(host, scheme, upstream);
        if (problem)
            return problem;
    }
    if (scheme->sentinel)
        return rest.size && decode(rest, &upstream->master_name) ? NULL : "the master's name is missing";
    if (upstream->addresses.count > 1)
        return "only sentinel:// takes several hosts; for a Cluster, name any one node";
    return rest.size == 0 || slice_is(rest, "0")
               ? NULL
               : "the URL cannot hold a database or options: each client selects its own database";
}

const char *upstream_url_parse(struct slice text, struct upstream_setting *upstream)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (slice_take_prefix(&text, schemes[i].prefix))
            return parse_url(text, &schemes[i], upstream);
    }
    if (slice_contains(text, SLICE("://")))
        return "the URL's scheme is unknown";
    return add_server(text, false, upstream);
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
