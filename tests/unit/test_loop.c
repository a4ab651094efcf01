/* One run of the loop: chores go by phase, and timers fire once and never early. */
#include "base/loop.h"
#include "unit.h"

struct named_chore {
    struct chore chore;
    const char *name;
    struct named_chore *adds; /* to the first phase */
};

static struct buffer trace;

static void run_named(struct chore *chore)
{
    struct named_chore *named = CONTAINER_OF(chore, struct named_chore, chore);
    buffer_printf(&trace, "%s ", named->name);
    if (named->adds)
        loop_defer(&named->adds->chore, PHASE_WORK);
}

static void note_and_stop(void *name)
{
    buffer_printf(&trace, "%s ", (const char *)name);
    loop_stop();
}

TEST(chores_run_by_phase_and_timers_as_last_set)
{
    static struct named_chore added = {{.run = run_named}, "added", NULL};
    static struct named_chore seal = {{.run = run_named}, "seal", &added};
    static struct named_chore last = {{.run = run_named}, "free", NULL};
    loop_init();
    loop_defer(&last.chore, PHASE_FREE);
    loop_defer(&seal.chore, PHASE_SEAL);
    loop_defer(&seal.chore, PHASE_SEAL);

    struct timer *stopped = timer_new(note_and_stop, "stopped"), *moved = timer_new(note_and_stop, "moved");
    int64_t start_us = clock_now_us();
    timer_start(stopped, 0);
    timer_stop(stopped);
    timer_start(moved, 0);
    timer_start(moved, 20 * MILLISECOND_US);
    loop_run();

    assert_true(clock_now_us() - start_us >= 20 * MILLISECOND_US);
    assert_drains_to(&trace, "seal added free moved ");
    timer_free(stopped);
    timer_free(moved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chores_run_by_phase_and_timers_as_last_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
