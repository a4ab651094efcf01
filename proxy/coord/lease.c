#include "coord/lease.h"

#include "base/identity.h"
#include "base/loop.h"
#include "coord/shared.h"

#include <utlist.h>

#define SECTION "leases"

enum {
    TERM_MS = 3000,
    RENEW_AFTER_US = SECOND_US,
};

static struct lease *leases;

/* An entry that ends long after a term from now dates from before the clock was set back. */
static bool is_in_force(const struct shared_entry *entry)
{
    return entry && entry->until_ms <= shared_now_ms() + INT64_C(2) * TERM_MS;
}

struct slice lease_holder(const struct lease *lease)
{
    const struct shared_entry *entry = shared_find(SECTION, slice_of(lease->name));
    return is_in_force(entry) ? entry->value : SLICE("");
}

bool lease_is_held(const struct lease *lease)
{
    return lease->is_held && clock_now_us() < lease->held_until_us;
}

static void on_answer(void *context, const char *error, size_t applied)
{
    struct lease *lease = context;
    bool was_held = lease->is_held;
    if (--lease->calls_in_flight > 0 || !lease->is_wanted)
        return; /* it has been given up since, and the removal follows */
    if (!error)
        lease->held_until_us = applied ? lease->asked_us + (int64_t)TERM_MS * MILLISECOND_US : 0;
    lease->is_held = clock_now_us() < lease->held_until_us;
    if (lease->is_held != was_held || (error && !lease->is_held))
        lease->changed(lease, error);
}

static void ask_if_free(struct lease *lease)
{
    struct slice name = slice_of(lease->name), own_id = identity_own()->id;
    const struct shared_entry *entry = shared_find(SECTION, name);
    if (lease->calls_in_flight > 0 ||
        (!lease->is_held && is_in_force(entry) && !slice_equal(entry->value, own_id)))
        return;
    struct shared_change change = {SECTION,
                                   name,
                                   own_id,
                                   .for_ms = TERM_MS,
                                   .condition = SHARED_IF_EXPECTED_OR_ABSENT,
                                   .expected = entry && !is_in_force(entry) ? entry->value : own_id};
    lease->calls_in_flight++;
    lease->asked_us = clock_now_us();
    shared_write(&change, 1, on_answer, lease);
}

void lease_want(struct lease *lease)
{
    if (!lease->is_listed)
        LL_PREPEND(leases, lease);
    lease->is_listed = true;
    if (lease->is_wanted)
        return;
    lease->is_wanted = true;
    ask_if_free(lease);
}

static void on_given_up(void *context, const char *error, size_t applied)
{
    (void)error, (void)applied;
    struct lease *lease = context;
    lease->calls_in_flight--;
    if (lease->is_wanted)
        ask_if_free(lease);
}

void lease_give_up(struct lease *lease)
{
    bool may_be_ours = lease->is_wanted && (lease->is_held || lease->calls_in_flight > 0);
    lease->is_wanted = lease->is_held = false;
    lease->held_until_us = 0;
    if (!may_be_ours)
        return;
    struct shared_change change = {SECTION, slice_of(lease->name), .removes = true,
                                   .condition = SHARED_IF_EXPECTED, .expected = identity_own()->id};
    lease->calls_in_flight++;
    shared_write(&change, 1, on_given_up, lease);
}

void leases_tend(void)
{
    for (struct lease *lease = leases; lease; lease = lease->next) {
        if (lease->is_held && !lease_is_held(lease)) {
            lease->is_held = false;
            lease->changed(lease, NULL);
        }
        if (lease->is_wanted && clock_now_us() - lease->asked_us >= RENEW_AFTER_US)
            ask_if_free(lease);
    }
}
