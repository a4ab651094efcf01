/* Histograms are never low, and at most an eighth high. */
#include "base/metrics.h"
#include "unit.h"

TEST(each_value_is_kept_to_within_an_eighth)
{
    for (int64_t value = 0; value < (int64_t)1 << 37; value += 1 + value / 50) {
        struct histogram histogram = {0};
        histogram_add(&histogram, value);
        assert_in_range(histogram_percentile(&histogram, 50), value, value + value / 8);
        assert_int_equal(histogram_count_up_to(&histogram, value - 1), 0);
        assert_int_equal(histogram_count_up_to(&histogram, value + value / 8), 1);
    }
}

TEST(percentiles_span_merged_histograms)
{
    struct histogram all = {0}, slow = {0};
    assert_int_equal(histogram_percentile(&all, 99), 0);
    for (int i = 0; i < 99; i++)
        histogram_add(&all, 10);
    histogram_add(&slow, 1023);
    histogram_merge(&all, &slow);
    assert_int_equal(all.sum_us, 990 + 1023);
    assert_int_equal(histogram_percentile(&all, 99), 10);
    assert_int_equal(histogram_percentile(&all, 99.9), 1023);
}

TEST(values_out_of_range_go_to_the_ends)
{
    struct histogram histogram = {0};
    histogram_add(&histogram, -5);
    histogram_add(&histogram, INT64_MAX);
    assert_int_equal(histogram.buckets[0], 1);
    assert_int_equal(histogram.buckets[HISTOGRAM_BUCKETS - 1], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_value_is_kept_to_within_an_eighth),
        cmocka_unit_test(percentiles_span_merged_histograms),
        cmocka_unit_test(values_out_of_range_go_to_the_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
