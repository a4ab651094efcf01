#include "tasks/sequence.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

/* Exists while it has places. */
struct sequence {
    const struct client *client;
    struct sequence_place *places;
    UT_hash_handle hh;
};

static struct sequence *sequences;

bool sequence_join(struct sequence_place *place, const struct client *client)
{
    HASH_FIND_PTR(sequences, &client, place->sequence);
    if (!place->sequence) {
        place->sequence = alloc_zeroed(sizeof *place->sequence);
        place->sequence->client = client;
        HASH_ADD_PTR(sequences, client, place->sequence);
    }
    DL_APPEND(place->sequence->places, place);
    return place->sequence->places != place;
}

void sequence_await(struct sequence_place *place, void (*act)(struct sequence_place *place))
{
    place->act = act;
    if (!place->sequence || place->sequence->places == place)
        act(place);
}

void sequence_leave(struct sequence_place *place)
{
    struct sequence *sequence = place->sequence;
    if (!sequence)
        return;
    bool was_first = sequence->places == place;
    DL_DELETE(sequence->places, place);
    place->sequence = NULL;
    if (!sequence->places) {
        HASH_DEL(sequences, sequence);
        free(sequence);
    } else if (was_first && sequence->places->act) {
        sequence->places->act(sequence->places);
    }
}
