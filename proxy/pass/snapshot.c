#include "pass/snapshot.h"

static struct script snapshot_script = {.source =
#include "pass/snapshot.lua.h"
};

struct control_call snapshot_call(struct node *node, int db)
{
    struct control_call call = {
        .script = &snapshot_script, .db = db, .node = node, .slot = NO_SLOT, .probe = true};
    if (!topology_is_cluster())
        control_call_add_own_key(&call, OWN_STAMPS);
    return call;
}

struct snapshot snapshot_of(const redisReply *reply)
{
    return (struct snapshot){
        .now_ms = value_integer(value_at(reply, 0)),
        .current = value_integer(value_at(reply, 1)),
        .counter = value_integer(value_at(reply, 2)),
        .key_count = value_integer(value_at(reply, 3)),
    };
}
