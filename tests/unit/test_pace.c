#include "unit.h"

#include "base/loop.h"
#include "pass/pace.h"

TEST(a_step_follows_time_and_bytes)
{
    assert_int_equal(pace_step_size(300, 1000, 6000), 300);
    assert_int_equal(pace_step_size(300, 3000, 6000), 100);
    assert_int_equal(pace_step_size(4, 10, 80), 16);
    assert_int_equal(pace_step_size(900, 0, 0), 1000);
    assert_int_equal(pace_step_size(300, SECOND_US, 6000), PACE_FIRST_STEP_SIZE);
    assert_int_equal(pace_step_size(4, 100, 4 << 20), 1);
}

/* The account's own figure is read, since the clock runs on while the test does. */
TEST(work_is_paid_for_by_waiting)
{
    int64_t start_us = clock_now_us() + SECOND_US;
    struct pace_account account = {start_us};
    for (int step = 0; step < 10; step++)
        pace_charge(&account, MILLISECOND_US, 10);
    assert_in_range(account.paid_until_us - start_us, 100 * MILLISECOND_US, 105 * MILLISECOND_US);

    pace_charge(&account, 60L * SECOND_US, 10);
    assert_in_range(pace_pause_us(&account), 1, 2 * SECOND_US);
}

TEST(a_round_trip_counts_as_waiting_but_a_long_rest_does_not)
{
    struct pace_account account = {clock_now_us() - 11L * MILLISECOND_US};
    pace_charge(&account, MILLISECOND_US, 10);
    assert_int_equal(pace_pause_us(&account), 0);

    int64_t start_us = clock_now_us();
    account.paid_until_us = 0;
    pace_charge(&account, 10L * MILLISECOND_US, 10);
    assert_true(account.paid_until_us > start_us + 50L * MILLISECOND_US);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_follows_time_and_bytes),
        cmocka_unit_test(work_is_paid_for_by_waiting),
        cmocka_unit_test(a_round_trip_counts_as_waiting_but_a_long_rest_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
