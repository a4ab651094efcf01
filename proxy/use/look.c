#include "use/look.h"

#include "base/loop.h"
#include "upstream/control.h"
#include "upstream/facts.h"
#include "use/bypass.h"
#include "use/idle_clock.h"
#include "use/reads.h"
#include "use/replicas.h"

#include <stdlib.h>

enum {
    MOMENT_US = 5 * MILLISECOND_US, /* a few steps of a pass */
};

struct look {
    struct node *master;
    unsigned what;
    redisReply clients; /* a copy, until the INFO is in; its type is 0 if they were not listed */
    look_done done;
    void *context;
};

struct last_look {
    int64_t at_us;
    unsigned what;
    int unanswered;
};

static struct last_look *last_look_at(struct node *master)
{
    static const struct node_state_kind kind = {sizeof(struct last_look), NULL};
    return node_state(master, &kind);
}

static void see(struct node *master, struct slice info)
{
    idle_clock_see_master(master, info);
    reads_see_master(master, info);
    bypass_see_master(master, info);
}

static void finish(struct look *look, const char *error)
{
    struct last_look *last = last_look_at(look->master);
    *last = (struct last_look){loop_now_us(), error ? 0 : look->what, last->unanswered - 1};
    if (look->done)
        look->done(look->context, error);
    free(look->clients.str);
    free(look);
}

static void on_replicas(void *look)
{
    finish(look, NULL);
}

static void on_info(void *context, const redisReply *reply)
{
    struct look *look = context;
    struct slice info = value_bytes(reply);
    if (value_is_error(reply)) {
        finish(look, reply->str);
        return;
    }
    see(look->master, info);
    if (look->clients.type)
        bypass_see_clients(look->master, &look->clients, info);
    if ((look->what & LOOK_AT_REPLICAS) &&
        ((look->what & LOOK_AFRESH) || !replicas_are_current(look->master, info)))
        replicas_look(look->master, info, on_replicas, look);
    else
        finish(look, NULL);
}

static void on_clients(void *context, const redisReply *reply)
{
    struct slice text = value_bytes(reply);
    if (!value_is_error(reply) || control_is_refused(reply))
        ((struct look *)context)->clients =
            (redisReply){.type = reply->type, .str = alloc_copy(text.data, text.size), .len = text.size};
}

/* The list and the INFO go in one write, so that no connection is made between them. */
void look_at(struct node *master, unsigned what, look_done done, void *context)
{
    struct last_look *last = last_look_at(master);
    if (!(what & LOOK_AFRESH) && (last->what & what) == what && loop_now_us() - last->at_us < MOMENT_US &&
        done) {
        done(context, NULL);
        return;
    }
    struct look *look = alloc_zeroed(sizeof *look);
    *look = (struct look){master, what, .done = done, .context = context};
    last->unanswered++;
    if ((what & LOOK_AT_CLIENTS) && bypass_may_list(master))
        control_send(&(struct control_call){.node = master, .probe = true, .words = WORDS("CLIENT", "LIST")},
                     on_clients, look);
    struct words info = WORDS("INFO", "server", "clients", "memory", "persistence", "stats", "replication");
    if (what & (LOOK_AFRESH | LOOK_AT_CLIENTS))
        words_add_text(&info, "commandstats");
    control_send(&(struct control_call){.node = master, .probe = true, .words = info}, on_info, look);
}

void look_at_facts(struct node *master)
{
    see(master, facts_of(master)->info);
}

void look_at_changed_clients(void)
{
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct node *master = topology_master(i);
        if (node_is_live(master) && last_look_at(master)->unanswered == 0 && bypass_wants_list(master))
            look_at(master, LOOK_AT_CLIENTS, NULL, NULL);
    }
}
