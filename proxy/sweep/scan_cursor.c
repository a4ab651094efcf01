#include "sweep/scan_cursor.h"

#include <uthash.h>

/* In a Cluster a cursor holds, from the low end: the slot, a mark of its node, and Redis's own cursor. */
enum {
    NODE_MARKS = 1 << 10,
};

static int64_t node_mark(int slot)
{
    const char *name = topology_node(slot)->name;
    unsigned hash;
    HASH_VALUE(name, strlen(name), hash);
    return hash % NODE_MARKS;
}

int64_t scan_cursor_of(const struct position *position)
{
    if (position->finished)
        return 0;
    if (position->slot == NO_SLOT)
        return position->cursor;
    return (position->cursor * NODE_MARKS + node_mark(position->slot)) * SLOT_COUNT + position->slot;
}

/* Redis's cursor means nothing on another node, so a slot that has moved is read again from its start. */
struct position scan_cursor_position(int64_t cursor)
{
    if (!topology_is_cluster())
        return (struct position){.slot = NO_SLOT, .cursor = cursor};
    int slot = (int)(cursor % SLOT_COUNT);
    cursor /= SLOT_COUNT;
    return (struct position){.slot = slot,
                             .cursor = cursor % NODE_MARKS == node_mark(slot) ? cursor / NODE_MARKS : 0};
}
