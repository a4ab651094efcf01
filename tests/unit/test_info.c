/* Reading INFO's text. */
#include "resp/value.h"
#include "unit.h"

TEST(databases_and_numbers_are_found_among_other_lines)
{
    struct slice info = SLICE("db0_distrib_strings_sizes:2=1\r\nmaxmemory:7\r\nrole:master\r\n# Keyspace\r\n"
                              "db0:keys=12,expires=1\r\ndb15:keys=3,expires=0\r\n");
    assert_int_equal(info_integer(info, "maxmemory"), 7);
    assert_int_equal(info_integer(info, "role"), 0);
    int db;
    int64_t keys;
    assert_true(info_next_database(&info, &db, &keys) && db == 0 && keys == 12);
    assert_true(info_next_database(&info, &db, &keys) && db == 15 && keys == 3);
    assert_false(info_next_database(&info, &db, &keys));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(databases_and_numbers_are_found_among_other_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
