#include "tasks/survey.h"

#include <stdlib.h>

struct survey {
    struct node *node;
    struct script *script;
    control_done done;
    void *context;
};

static void keyspace_read(void *context, const redisReply *keyspace)
{
    struct survey survey = *(struct survey *)context;
    free(context);
    if (value_is_error(keyspace)) {
        survey.done(survey.context, keyspace);
        return;
    }
    struct control_call call = {.script = survey.script, .node = survey.node, .slot = NO_SLOT, .probe = true};
    words_add(&call.words, value_bytes(keyspace));
    for (size_t index = 0; index < partition_count(); index++) {
        int slot = partition_slot(index);
        if (topology_node(slot) != survey.node)
            continue;
        words_add_integer(&call.words, slot);
        partition_add_keys(&call.words, slot);
    }
    control_send(&call, survey.done, survey.context);
}

void survey_node(struct node *node, struct script *script, control_done done, void *context)
{
    struct survey *survey = alloc_zeroed(sizeof *survey);
    *survey = (struct survey){node, script, done, context};
    struct control_call call = {.node = node, .probe = true, .words = WORDS("INFO", "keyspace")};
    control_send(&call, keyspace_read, survey);
}

struct partition *survey_partition(const redisReply *row)
{
    return partition_at((int)value_integer(value_at(row, 0)), (int)value_integer(value_at(row, 1)));
}
