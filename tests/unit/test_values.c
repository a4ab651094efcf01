/* Encoding replies and commands, and decoding the replies that the proxy reads. */
#include "resp/value.h"
#include "resp/writer.h"
#include "unit.h"

TEST(integers_reach_both_ends)
{
    struct buffer out = {0};
    resp_integer(&out, 0);
    resp_integer(&out, INT64_MIN);
    resp_integer(&out, INT64_MAX);
    assert_drains_to(&out, ":0\r\n:-9223372036854775808\r\n:9223372036854775807\r\n");
}

TEST(replies_follow_the_protocol)
{
    struct buffer out = {0};
    for (int protocol = 2; protocol <= 3; protocol++) {
        resp_map(&out, protocol, 1);
        resp_text(&out, protocol, SLICE("a"));
        resp_null(&out, protocol);
    }
    assert_drains_to(&out, "*2\r\n$1\r\na\r\n$-1\r\n%1\r\n=5\r\ntxt:a\r\n_\r\n");
}

TEST(an_error_cannot_be_made_two_replies)
{
    struct buffer out = {0};
    resp_error(&out, "ERR no '%s'", "a\r\n+OK");
    assert_drains_to(&out, "-ERR no 'a\\x0d\\x0a+OK'\r\n");
}

TEST(words_become_a_command)
{
    struct buffer out = {0};
    struct words words = WORDS("SET"), more = {0};
    words_add(&more, SLICE("\0"));
    words_add_integer(&more, -1);
    words_add_all(&words, &more);
    words_finish(&words, &out);
    assert_drains_to(&out, "*3\r\n$3\r\nSET\r\n$1\r\n\0\r\n$2\r\n-1\r\n");
    assert_int_equal(words.count, 0);
    words_free(&more);
}

TEST(values_of_an_unexpected_shape_read_as_empty)
{
    redisReply *value = value_decode(SLICE("*4\r\n+size\r\n$2\r\n12\r\n+flags\r\n*1\r\n+write\r\n"));
    assert_int_equal(value_integer(value_field(value, "size")), 12);
    assert_true(value_lists(value_field(value, "flags"), "write"));
    assert_null(value_field(value, "12"));
    assert_null(value_at(value_at(value, 4), 0));
    assert_int_equal(value_bytes(value).size + value_count(value_at(value, 0)), 0);
    assert_int_equal(value_integer(NULL), 0);
    value_free(value);
}

TEST(a_frame_that_cannot_be_decoded_does_not_spoil_the_next)
{
    const char *frames[] = {"?\r\n", "*2\r\n:1\r\n", ":1\r\n:2\r\n"};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        redisReply *bad = value_decode(slice_of(frames[i])), *good = value_decode(SLICE(":7\r\n"));
        assert_true(value_is_error_code(bad, "ERR"));
        assert_false(value_is_error_code(bad, "ER"));
        assert_int_equal(value_integer(good), 7);
        value_free(bad);
        value_free(good);
    }
}

TEST(info_fields_match_whole_names)
{
    struct slice info = SLICE("# Memory\r\nmaxmemory_policy:noeviction\r\nmaxmemory:0\r\nhost:::1\r\n");
    assert_slice_equal(info_field(info, "maxmemory"), SLICE("0"));
    assert_slice_equal(info_field(info, "host"), SLICE("::1"));
    assert_slice_equal(info_field(info, "memory"), SLICE(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_reach_both_ends),
        cmocka_unit_test(replies_follow_the_protocol),
        cmocka_unit_test(an_error_cannot_be_made_two_replies),
        cmocka_unit_test(words_become_a_command),
        cmocka_unit_test(values_of_an_unexpected_shape_read_as_empty),
        cmocka_unit_test(a_frame_that_cannot_be_decoded_does_not_spoil_the_next),
        cmocka_unit_test(info_fields_match_whole_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
