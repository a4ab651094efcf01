#include "upstream/own_keys.h"

#include "upstream/topology.h"

#define FORMAT_PREFIX OWN_PREFIX "v1:"

static const char *const names[OWN_KEY_COUNT] = {
    [OWN_STAMPS] = FORMAT_PREFIX "stamps",       [OWN_QUEUES] = FORMAT_PREFIX "queues",
    [OWN_TASKS] = FORMAT_PREFIX "tasks",         [OWN_PENDING] = FORMAT_PREFIX "pending",
    [OWN_DELIVERED] = FORMAT_PREFIX "delivered", [OWN_DEAD] = FORMAT_PREFIX "dead",
    [OWN_WATCHED] = FORMAT_PREFIX "watched",     [OWN_LEDGER] = FORMAT_PREFIX "ledger",
    [OWN_CHANGES] = FORMAT_PREFIX "changes",     [OWN_SHARED] = FORMAT_PREFIX "shared",
    [OWN_ANSWERS] = FORMAT_PREFIX "answers",
};

struct own_key_name own_key(enum own_key kind, int slot)
{
    struct own_key_name name;
    char *end = stpcpy(name.text, names[kind]);
    if (slot != NO_SLOT)
        stpcpy(stpcpy(stpcpy(end, ":{"), slot_tag(slot)), "}");
    return name;
}

void words_add_own_key(struct words *words, enum own_key kind, int slot)
{
    struct own_key_name name = own_key(kind, slot);
    words_add_text(words, name.text);
}
