#include "upstream/topology.h"

#include "settings/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

/* Slots */

enum {
    TAG_SIZE = 8,
};

/* CRC-16/XMODEM. The shifts apply the polynomial x^16 + x^12 + x^5 + 1 to a whole byte at once. */
#define FOLDED(byte) ((byte) ^ (byte) >> 4)
#define CRC_1(byte) (uint16_t)(FOLDED(byte) << 12 ^ FOLDED(byte) << 5 ^ FOLDED(byte))
#define CRC_4(byte) CRC_1(byte), CRC_1((byte) + 1), CRC_1((byte) + 2), CRC_1((byte) + 3)
#define CRC_16(byte) CRC_4(byte), CRC_4((byte) + 4), CRC_4((byte) + 8), CRC_4((byte) + 12)
#define CRC_64(byte) CRC_16(byte), CRC_16((byte) + 16), CRC_16((byte) + 32), CRC_16((byte) + 48)

static uint16_t crc16(struct slice bytes)
{
    static const uint16_t table[] = {CRC_64(0), CRC_64(64), CRC_64(128), CRC_64(192)};
    uint16_t crc = 0;
    for (size_t i = 0; i < bytes.size; i++)
        crc = (uint16_t)(crc << 8) ^ table[crc >> 8 ^ (unsigned char)bytes.data[i]];
    return crc;
}

/* What stands between the first brace and the next closing one, unless that is nothing. */
static struct slice hashed_part(struct slice key)
{
    const char *open = memchr(key.data, '{', key.size);
    if (!open)
        return key;
    struct slice rest = slice_from(key, (size_t)(open + 1 - key.data));
    const char *close = memchr(rest.data, '}', rest.size);
    return close && close > rest.data ? (struct slice){rest.data, (size_t)(close - rest.data)} : key;
}

int slot_of_key(struct slice key)
{
    return crc16(hashed_part(key)) % SLOT_COUNT;
}

/* Each slot's tag is the least decimal number that hashes to it. */
const char *slot_tag(int slot)
{
    static char tags[SLOT_COUNT][TAG_SIZE];
    static unsigned next_number;
    while (!tags[slot][0]) {
        char text[TAG_SIZE] = "";
        (void)snprintf(text, sizeof text, "%u", next_number++);
        char *tag = tags[slot_of_key(slice_of(text))];
        if (!tag[0])
            memcpy(tag, text, sizeof text);
    }
    return tags[slot];
}

/* Nodes */

static struct node *home;
static struct node *owners[SLOT_COUNT];
static struct node *masters[SLOT_COUNT]; /* sorted by name, so every proxy counts them alike */
static size_t master_count;              /* 0 outside a Cluster */
static uint64_t epoch, arrivals, layout_mark;
static uint8_t migrating[SLOT_COUNT / 8];
static bool is_doubted;

void topology_start(void)
{
    const struct upstream_setting *upstream = &settings->upstream;
    home = node_at(upstream->master_name ? &(struct address){0} : &upstream->addresses.at[0]);
}

size_t topology_seed_count(void)
{
    return settings->upstream.master_name ? 1 : settings->upstream.addresses.count;
}

struct node *topology_seed(size_t index)
{
    return settings->upstream.master_name ? home : node_at(&settings->upstream.addresses.at[index]);
}

bool topology_is_cluster(void)
{
    return master_count > 0;
}

int topology_slot(struct slice key)
{
    return topology_is_cluster() ? slot_of_key(key) : NO_SLOT;
}

struct node *topology_node(int slot)
{
    if (slot != NO_SLOT && owners[slot])
        return owners[slot];
    for (size_t i = 0; i < master_count && !node_is_live(home); i++)
        if (node_is_live(masters[i]))
            home = masters[i];
    return home;
}

size_t topology_master_count(void)
{
    return topology_is_cluster() ? master_count : 1;
}

struct node *topology_master(size_t index)
{
    return index < master_count ? masters[index] : home;
}

int topology_first_slot(const struct node *master)
{
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (owners[slot] == master)
            return slot;
    return NO_SLOT;
}

uint64_t topology_layout_mark(void)
{
    return layout_mark;
}

bool topology_slot_is_migrating(int slot)
{
    return slot != NO_SLOT && (migrating[slot / 8] & 1 << slot % 8);
}

void topology_set_migrating(const uint8_t slots[SLOT_COUNT / 8])
{
    memcpy(migrating, slots, sizeof migrating);
}

uint64_t topology_epoch(void)
{
    return epoch;
}

uint64_t topology_arrivals(void)
{
    return arrivals;
}

void topology_doubt(void)
{
    is_doubted = true;
}

bool topology_take_doubt(void)
{
    bool was_doubted = is_doubted;
    is_doubted = false;
    return was_doubted;
}

static bool is_listed(const struct node *node)
{
    for (size_t i = 0; i < master_count; i++)
        if (masters[i] == node)
            return true;
    return false;
}

bool topology_is_master(const struct node *node)
{
    return topology_is_cluster() ? is_listed(node) : node == home;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct node *const *)a)->name, (*(struct node *const *)b)->name);
}

static void note_new_owners(void)
{
    size_t earlier_count = master_count;
    master_count = 0;
    layout_mark = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (!owners[slot] || (slot > 0 && owners[slot] == owners[slot - 1]))
            continue;
        unsigned name_hash;
        HASH_VALUE(owners[slot]->name, strlen(owners[slot]->name), name_hash);
        layout_mark = layout_mark * 31 + name_hash + (uint64_t)slot;
        if (!is_listed(owners[slot]))
            masters[master_count++] = owners[slot];
    }
    qsort(masters, master_count, sizeof(struct node *), compare_names);
    if (master_count > 0 && !is_listed(home))
        home = masters[0];
    if (master_count != earlier_count)
        log_info("the Cluster has %zu masters", master_count);
    epoch++;
}

/* A slot that is between owners in one node's eyes stays where it was, and is redirected from there. */
void topology_set_owners(struct node *const *new_owners)
{
    bool changed = false;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (new_owners[slot] && new_owners[slot] != owners[slot]) {
            arrivals += !is_listed(new_owners[slot]);
            owners[slot] = new_owners[slot];
            changed = true;
        }
    }
    if (changed)
        note_new_owners();
}

void topology_set_owner(int slot, struct node *owner)
{
    if (owners[slot] == owner)
        return;
    arrivals += !is_listed(owner);
    owners[slot] = owner;
    note_new_owners();
}

/* "?" stands for a node that has announced no host name, though the Cluster prefers names. */
struct node *topology_named_node(const struct node *from, struct slice host, int64_t port)
{
    struct address address;
    if (!slice_is(host, "?"))
        return node_announced_address(from, host, port, &address) ? node_at(&address) : NULL;
    struct node *only = NULL;
    for (size_t i = 0; i < master_count; i++) {
        if (masters[i] == from || masters[i]->address.port != port)
            continue;
        if (only)
            return NULL;
        only = masters[i];
    }
    return only;
}
