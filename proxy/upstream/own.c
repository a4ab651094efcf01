#include "upstream/own.h"

#include "settings/settings.h"
#include "upstream/link.h"

#include <assert.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    MOST_TRIES = 100,
    TRY_AGAIN_US = 20 * MILLISECOND_US,
};

struct pending {
    struct exchange exchange;
    struct own_call call; /* its words have moved into `command` */
    struct buffer command;
    struct own_line *line;
    bool asking;
    int tries;
    own_done done;
    void *context;
    struct pending *prev, *next;
};

struct own_line {
    struct node *node;
    struct link *link; /* NULL until the next call */
    uint64_t loaded;   /* a bit for each script that was loaded over this link */
    size_t in_flight;
    /* After NOSCRIPT, the calls that missed their script go again, in order, before any later call. */
    struct pending *missed, *later;
};

static void on_closed(struct link *link, const struct link_failure *failure)
{
    (void)failure;
    struct own_line *line = link->owner;
    line->link = NULL;
    line->loaded = 0;
    if (link->first)
        topology_doubt();
}

void own_encode_auth(const char *user, const char *password, struct buffer *out)
{
    if (!password)
        return;
    struct words auth = user ? WORDS("AUTH", user, password) : WORDS("AUTH", password);
    words_finish(&auth, out);
}

static struct link *link_of(struct own_line *line)
{
    static const struct link_handlers handlers = {.closed = on_closed};
    if (line->link)
        return line->link;
    struct buffer greeting = {0};
    own_encode_auth(settings->upstream.user, settings->upstream.password, &greeting);
    line->link = link_open(line->node, &greeting, &handlers, line);
    return line->link;
}

static struct own_line *line_of(struct node *node, bool aside)
{
    struct own_line **line = &node->lines[aside];
    if (!*line) {
        *line = alloc_zeroed(sizeof **line);
        (*line)->node = node;
    }
    return *line;
}

static void load_script(struct own_line *line, const struct script *script)
{
    uint64_t bit = (uint64_t)1 << script->number;
    if (line->loaded & bit)
        return;
    line->loaded |= bit;
    struct words load = WORDS("SCRIPT", "LOAD", script->source);
    struct buffer command = {0};
    words_finish(&load, &command);
    link_send_ignored(line->link, buffer_slice(&command));
    buffer_free(&command);
}

static void send_on(struct own_line *line, struct pending *pending)
{
    pending->line = line;
    if (line->missed) {
        DL_APPEND(line->later, pending);
        return;
    }
    struct link *link = link_of(line);
    if (pending->call.script)
        load_script(line, pending->call.script);
    if (pending->asking)
        link_send_ignored(link, SLICE("*1\r\n$6\r\nASKING\r\n"));
    line->in_flight++;
    link_send(link, &pending->exchange, buffer_slice(&pending->command));
}

static void route(void *context)
{
    struct pending *pending = context;
    struct node *node = pending->call.node ? pending->call.node : topology_node(pending->call.slot);
    pending->asking = false;
    send_on(line_of(node, pending->call.aside), pending);
}

static void resend_missed(struct own_line *line)
{
    if (line->in_flight > 0 || !line->missed)
        return;
    struct pending *all = line->missed, *pending, *next;
    DL_CONCAT(all, line->later);
    line->missed = line->later = NULL;
    line->loaded = 0;
    DL_FOREACH_SAFE (all, pending, next)
        send_on(line, pending);
}

static bool follow_redirect(struct pending *pending, struct slice error)
{
    struct node *to;
    enum redirect_kind kind = topology_redirect(pending->line->node, error, &to);
    if (kind == REDIRECT_NONE || pending->call.node || (kind == REDIRECT_ASK && !pending->call.follow_ask))
        return false;
    if (kind == REDIRECT_LATER) {
        loop_after(TRY_AGAIN_US, route, pending);
    } else {
        pending->asking = kind == REDIRECT_ASK;
        send_on(line_of(to, pending->call.aside), pending);
    }
    return true;
}

/* Only for errors which say that the call did not start. One raised inside a script names it. */
static bool try_again(struct pending *pending, struct slice error)
{
    if (++pending->tries >= MOST_TRIES)
        return false;
    if (!slice_starts_with(error, SLICE("NOSCRIPT")) || slice_contains(error, SLICE(" script: ")))
        return follow_redirect(pending, error);
    DL_APPEND(pending->line->missed, pending);
    return true;
}

static void finish(struct pending *pending, struct slice reply)
{
    if (pending->done) {
        redisReply *value = value_decode(reply);
        pending->done(pending->context, value);
        value_free(value);
    }
    buffer_free(&pending->command);
    free(pending);
}

/* The error may reach a client, which knows nothing of nodes. */
static struct slice last_word_on(struct slice error)
{
    bool names_a_node =
        slice_starts_with(error, SLICE("-MOVED ")) || slice_starts_with(error, SLICE("-ASK "));
    return names_a_node ? SLICE("-TRYAGAIN the slot is being moved\r\n") : error;
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct pending *pending = CONTAINER_OF(exchange, struct pending, exchange);
    struct own_line *line = pending->line;
    line->in_flight--;
    if (!frame_is_error(reply))
        finish(pending, reply);
    else if (!try_again(pending, frame_text(reply)))
        finish(pending, pending->tries < MOST_TRIES ? reply : last_word_on(reply));
    resend_missed(line);
}

static void on_failure(struct exchange *exchange, const struct link_failure *failure)
{
    struct pending *pending = CONTAINER_OF(exchange, struct pending, exchange);
    struct own_line *line = pending->line;
    struct buffer reply = {0};
    if (failure->refusal.size > 0)
        resp_error(&reply, "ERR lcnproxy cannot sign in to Redis (%s)", failure->reason);
    else
        link_failure_reply(failure, &reply);
    line->in_flight--;
    finish(pending, buffer_slice(&reply));
    buffer_free(&reply);
    resend_missed(line);
}

static void identify(struct script *script)
{
    static int scripts;
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)script->source, strlen(script->source), digest);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(script->sha + 2 * i, 3, "%02x", digest[i]);
    script->number = scripts++;
    assert(script->number < 64);
}

static void encode_script(struct own_call *call, const char *command, const char *script, int db,
                          struct buffer *out)
{
    struct words words = WORDS(command, script);
    words_add_integer(&words, (int64_t)call->key_count);
    words_add_integer(&call->words, db);
    resp_array(out, words.count + call->words.count);
    buffer_move(out, &words.encoded);
    buffer_move(out, &call->words.encoded);
    call->words.count = 0;
}

void own_call_encode_eval(struct own_call *call, struct buffer *out)
{
    encode_script(call, call->aside ? "EVAL_RO" : "EVAL", call->script->source, 0, out);
}

void own_send(struct own_call *call, own_done done, void *context)
{
    static const struct exchange_handlers handlers = {.replied = on_reply, .failed = on_failure};
    struct pending *pending = alloc_zeroed(sizeof *pending);
    if (call->script && !call->script->sha[0])
        identify(call->script);
    if (call->script)
        encode_script(call, call->aside ? "EVALSHA_RO" : "EVALSHA", call->script->sha, call->db,
                      &pending->command);
    else
        words_finish(&call->words, &pending->command);
    pending->exchange.handlers = &handlers;
    pending->call = *call;
    pending->done = done;
    pending->context = context;
    route(pending);
}

void own_call_add_key(struct own_call *call, struct slice key)
{
    assert(call->key_count == call->words.count);
    words_add(&call->words, key);
    call->key_count++;
}

void own_call_add_own_key(struct own_call *call, enum own_key kind)
{
    struct own_key_name name = own_key(kind, topology_is_cluster() ? call->slot : NO_SLOT);
    own_call_add_key(call, slice_of(name.text));
}

void own_reconnect_aside(struct node *node)
{
    struct own_line *line = line_of(node, true);
    if (line->link && !line->link->first)
        link_close(line->link, "to look its name up again");
}

const char *own_user(void)
{
    return settings->upstream.user ? settings->upstream.user : "default";
}
