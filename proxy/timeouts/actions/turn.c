#include "timeouts/actions/turn.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

/* Exists while it has turns. */
struct line {
    const struct client *client;
    struct turn *turns;
    UT_hash_handle hh;
};

static struct line *lines;

bool turn_join(struct turn *turn, const struct client *client)
{
    HASH_FIND_PTR(lines, &client, turn->line);
    if (!turn->line) {
        turn->line = alloc_zeroed(sizeof *turn->line);
        turn->line->client = client;
        HASH_ADD_PTR(lines, client, turn->line);
    }
    DL_APPEND(turn->line->turns, turn);
    return turn->line->turns != turn;
}

void turn_await(struct turn *turn, void (*act)(struct turn *turn))
{
    turn->act = act;
    if (!turn->line || turn->line->turns == turn)
        act(turn);
}

void turn_leave(struct turn *turn)
{
    struct line *line = turn->line;
    if (!line)
        return;
    bool was_first = line->turns == turn;
    DL_DELETE(line->turns, turn);
    turn->line = NULL;
    if (!line->turns) {
        HASH_DEL(lines, line);
        free(line);
    } else if (was_first && line->turns->act) {
        line->turns->act(line->turns);
    }
}
