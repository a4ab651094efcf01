#include "relay/pacing.h"

#include "base/stats.h"
#include "relay/forward.h"
#include "relay/lease.h"
#include "settings/settings.h"

enum {
    INPUT_HIGH = 256 << 10,
};

static void drop(struct client *client, const char *setting)
{
    if (!client->stream.open)
        return;
    stats.clients_dropped++;
    log_warning("dropping client %s, whose buffers exceed %s", client->peer, setting);
    client_close(client, setting);
}

static size_t bytes_held_by(const struct client *client)
{
    return buffer_size(&client->stream.in) + client->queued_bytes + client->reply_bytes +
           stream_unsent(&client->stream);
}

static void check_total(void)
{
    if (buffer_memory_in_use() <= (size_t)settings->total_buffer_limit)
        return;
    struct client *largest = client_first();
    for (struct client *client = largest; client; client = client->next)
        if (bytes_held_by(client) > bytes_held_by(largest))
            largest = client;
    /* The memory may be a dropped client's that is still to be freed, which is no reason to drop a modest
     * one. */
    if (largest &&
        bytes_held_by(largest) * stats.connected_clients * 4 >= (size_t)settings->total_buffer_limit)
        drop(largest, "their share of total-buffer-limit");
}

void pacing_check_input(struct client *client, size_t unconsumed)
{
    /* Many libraries send a whole pipeline before they read, so a client that is not reading must be heard.
     * One that has not signed in is owed no such patience. */
    bool is_deaf = stream_unsent(&client->stream) >= OUTPUT_LOW && client->standing == STANDING_SIGNED_IN;
    bool waits_for_redis = client->waiting && !is_deaf && unconsumed >= INPUT_HIGH;
    stream_pause(&client->stream, waits_for_redis || client->input_ended);
    if (client->waiting && is_deaf &&
        unconsumed > (size_t)settings->client_buffer_limit + client->framer.needed)
        drop(client, "client-buffer-limit");
    check_total();
}

static bool serves_only(const struct link *link, const struct client *client)
{
    for (struct exchange *exchange = link->first; exchange; exchange = exchange->next) {
        const struct request *request = forward_request_of(exchange);
        if (request && request->client != client)
            return false;
    }
    return true;
}

void pacing_check_output(struct client *client, struct pool_link *from)
{
    size_t unsent = stream_unsent(&client->stream), backlog = unsent + client->reply_bytes;
    if (backlog < OUTPUT_LOW)
        return;
    check_total();
    if (from->holder && lease_is_listening(from)) {
        /* Redis would drop a subscriber that falls behind, and behind a paused link nobody would notice. */
        if (backlog > (size_t)settings->subscriber_buffer_limit)
            drop(client, "subscriber-buffer-limit");
        return;
    }
    size_t limit = (size_t)settings->client_buffer_limit;
    if (backlog < OUTPUT_HIGH && backlog < limit)
        return;
    pool_retire(client->pool, from);
    if (unsent >= OUTPUT_LOW && (from->holder || from->link->first) && serves_only(from->link, client)) {
        stream_pause(&from->link->stream, true);
        client->throttling = true;
    } else if (backlog > limit && from->link->first) {
        drop(client, "client-buffer-limit");
    }
}

bool pacing_may_hold(struct client *client, size_t size)
{
    if (size + client->reply_bytes + stream_unsent(&client->stream) > (size_t)settings->client_buffer_limit)
        drop(client, "client-buffer-limit");
    return client->stream.open;
}

static void resume_link(struct link *link)
{
    if (link->stream.paused)
        link->active_us = loop_now_us();
    stream_pause(&link->stream, false);
}

void pacing_resume_links(struct client *client)
{
    if (!client->throttling)
        return;
    client->throttling = false;
    for (struct request *request = client->queue; request; request = request->next)
        if (request->state == REQUEST_SENT)
            resume_link(request->link->link);
    for (struct pool_link *lease = client->leases; lease; lease = lease->next)
        resume_link(lease->link);
}

void pacing_note_sent(struct client *client)
{
    if (stream_unsent(&client->stream) < OUTPUT_LOW)
        pacing_resume_links(client);
}
