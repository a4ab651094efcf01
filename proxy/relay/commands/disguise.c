#include "relay/commands/disguise.h"

#include "base/glob.h"
#include "resp/reply_framer.h"
#include "settings/settings.h"

#include <stdio.h>

#define HOST "<host>"
#define PORT "<port>"
#define LEFT_OUT "<left out>"

/* The fields of HELLO, INFO and CONFIG GET that say what the server is or where its nodes are. */
static const struct field {
    const char *pattern;
    const char *standalone; /* NULL if Redis's value stands */
    const char *announced;
} fields[] = {
    {"mode", "standalone", "cluster"},
    {"redis_mode", "standalone", "cluster"},
    {"server_mode", "standalone", "cluster"},
    {"cluster_enabled", "0", "1"},
    {"role", NULL, "master"},
    {"tcp_port", NULL, PORT},
    {"connected_slaves", NULL, "0"},
    {"listener[0-9]*", NULL, LEFT_OUT},
    {"slave[0-9]*", NULL, LEFT_OUT},
    {"master_host", NULL, LEFT_OUT},
    {"master_port", NULL, LEFT_OUT},

    {"cluster-enabled", NULL, "yes"},
    {"bind", NULL, HOST},
    {"port", NULL, PORT},
    {"*-port", NULL, "0"},
    {"*-announce-*ip*", NULL, ""},
    {"*-announce-*name", NULL, ""},
    {"replicaof", NULL, ""},
    {"slaveof", NULL, ""},
    {"unixsocket", NULL, ""},
};

const struct address *disguise_address(void)
{
    return settings->cluster_announce.mode == SWITCH_YES ? &settings->cluster_announce.address : NULL;
}

bool disguise_is_announced(struct args args)
{
    (void)args;
    return disguise_address() != NULL;
}

/* What to show for this field, valid until the next call. NULL if Redis's value stands. */
static const char *shown_for(struct slice name)
{
    static char port[8];
    const struct address *address = disguise_address();
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        const char *shown = address ? field->announced : field->standalone;
        if (!shown || !glob_match(slice_of(field->pattern), name))
            continue;
        if (address && strcmp(shown, PORT) == 0 && snprintf(port, sizeof port, "%d", address->port) > 0)
            return port;
        return address && strcmp(shown, HOST) == 0 ? address->host : shown;
    }
    return NULL;
}

void disguise_field(struct slice name, struct slice value, struct buffer *out)
{
    const char *shown = shown_for(frame_text(name));
    if (shown)
        resp_bulk_text(out, shown);
    else
        buffer_append(out, value);
}

void disguise_info_line(struct slice line, struct buffer *text)
{
    struct slice value = line, name;
    const char *shown = slice_split(&value, ':', &name) ? shown_for(name) : NULL;
    if (!shown) {
        buffer_append(text, line);
        buffer_append(text, SLICE("\n"));
    } else if (strcmp(shown, LEFT_OUT) != 0) {
        buffer_printf(text, "%.*s:%s\r\n", (int)name.size, name.data, shown);
    }
}

/* A master's reply has its offset second and its replicas third. */
void disguise_on_role(struct request *request, struct slice reply)
{
    struct slice elements, role, offset;
    size_t count;
    if (!frame_open(reply, &elements, &count) || !frame_next(&elements, &role) ||
        !frame_next(&elements, &offset)) {
        request_answer(request, reply);
        return;
    }
    resp_array(&request->reply, 3);
    resp_bulk_text(&request->reply, "master");
    resp_integer(&request->reply, frame_integer(offset));
    resp_array(&request->reply, 0);
    request_finish(request);
}

void disguise_on_config_get(struct request *request, struct slice reply)
{
    struct slice pairs, name, value;
    size_t count;
    if (!frame_open(reply, &pairs, &count)) {
        request_answer(request, reply);
        return;
    }
    buffer_append(&request->reply, (struct slice){reply.data, reply.size - pairs.size});
    while (frame_next(&pairs, &name) && frame_next(&pairs, &value)) {
        buffer_append(&request->reply, name);
        disguise_field(name, value, &request->reply);
    }
    request_finish(request);
}
