/* Slices, UTF-8, quoted words and globs. */
#include "base/glob.h"
#include "base/text.h"
#include "unit.h"

#include <fnmatch.h>

TEST(integers_are_read_as_redis_reads_them)
{
    int64_t value = 1;
    assert_true(slice_to_integer(SLICE("0"), &value) && value == 0);
    assert_true(slice_to_integer(SLICE("-12"), &value) && value == -12);
    assert_true(slice_to_integer(SLICE("9223372036854775807"), &value) && value == INT64_MAX);
    assert_true(slice_to_integer(SLICE("-9223372036854775808"), &value) && value == INT64_MIN);
    const char *refused[] = {
        "", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "0x1", "9223372036854775808", "-9223372036854775809"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(slice_to_integer(slice_of(refused[i]), &value));
}

TEST(keywords_ignore_case_but_not_a_nul)
{
    assert_true(slice_is(SLICE("gEt"), "GET"));
    assert_false(slice_is(SLICE("GET\0"), "GET"));
    assert_false(slice_is(SLICE("G\0T"), "GET"));
    struct slice text = SLICE("Unix:/path");
    assert_false(slice_take_prefix(&text, "unix:/path/"));
    assert_true(slice_take_prefix(&text, "unix:"));
    assert_slice_equal(text, SLICE("/path"));
}

TEST(splitting_keeps_empty_parts)
{
    struct buffer out = {0};
    for (struct slice rest = SLICE("a,,b"), part; slice_split(&rest, ',', &part);)
        buffer_printf(&out, "<%.*s>", SLICE_SHOWN(part));
    assert_drains_to(&out, "<a><><b>");
}

TEST(utf8_refuses_overlong_surrogate_and_cut_sequences)
{
    assert_true(utf8_is_valid(SLICE("a\0é€😀\xed\x9f\xbf\xf4\x8f\xbf\xbf")));
    const char *refused[] = {"\x80",         "\xc0\x80",         "\xe0\x9f\xbf",         "\xf0\x8f\xbf\xbf",
                             "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80", "a\xe2\x82",
                             "\xc3("};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(utf8_is_valid(slice_of(refused[i])));
}

TEST(quoted_words_follow_redis_conf)
{
    const char *cases[][2] = {
        {"  a\tb \r", "a|b|"},
        {"\"a b\" '' c", "a b||c|"},
        {"\"\\x41\\n\\q\\xZ\\\"\"", "A\nqxZ\"|"},
        {"'a\\n\\'b'", "a\\n'b|"},
        {"a\"b c\"", "ab c|"},
        {"a \"b", "a|b?"},
        {"'a'b", "a?"},
        {"\"a\\", "a\\?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice rest = slice_of(cases[i][0]);
        struct buffer out = {0};
        enum quoted_result result;
        while ((result = quoted_next(&rest, &out)) == QUOTED_WORD)
            buffer_append(&out, SLICE("|"));
        if (result == QUOTED_UNBALANCED)
            buffer_append(&out, SLICE("?"));
        assert_slice_equal(buffer_slice(&out), slice_of(cases[i][1]));
        buffer_free(&out);
    }
}

TEST(globs_agree_with_fnmatch_where_both_mean_the_same)
{
    const char *elements[] = {"a", "b", "*", "?", "[ab]", "[^a]", "[a-c]", "\\*"};
    for (int round = 0; round < 20000; round++) {
        struct buffer pattern = {0}, text = {0};
        for (size_t left = random_below(6); left > 0; left--)
            buffer_append(&pattern, slice_of(elements[random_below(COUNT_OF(elements))]));
        append_random(&text, SLICE("aabc*"), random_below(6));
        bool matched = glob_match(buffer_slice(&pattern), buffer_slice(&text));
        *buffer_reserve(&pattern, 1) = *buffer_reserve(&text, 1) = '\0';
        if (matched != (fnmatch(pattern.block, text.block, 0) == 0))
            fail_msg("%s and %s", pattern.block, text.block);
        buffer_free(&pattern);
        buffer_free(&text);
    }
}

/* These are long enough for the search by bits, with runs on both sides of its 64-bit words. */
TEST(long_runs_are_found_in_long_texts)
{
    const char *elements[] = {"a", "a", "?", "[ab]", "[^b]"};
    int matches = 0;
    for (int round = 0; round < 100; round++) {
        struct buffer pattern = {0}, text = {0};
        buffer_append(&pattern, SLICE("*b"));
        for (size_t left = 40 + random_below(120); left > 0; left--)
            buffer_append(&pattern, slice_of(elements[random_below(COUNT_OF(elements))]));
        buffer_append(&pattern, SLICE("b*"));
        while (buffer_size(&text) < 4000) {
            append_random(&text, SLICE("a"), 40 + random_below(120));
            buffer_append(&text, SLICE("b"));
        }
        bool matched = glob_match(buffer_slice(&pattern), buffer_slice(&text));
        *buffer_reserve(&pattern, 1) = *buffer_reserve(&text, 1) = '\0';
        assert_int_equal(matched, fnmatch(pattern.block, text.block, 0) == 0);
        matches += matched;
        buffer_free(&pattern);
        buffer_free(&text);
    }
    assert_in_range(matches, 10, 90);
}

TEST(globs_follow_redis_where_fnmatch_differs)
{
    assert_true(glob_match(SLICE("a?b\0*"), SLICE("a\0b\0c")));
    assert_true(glob_match(SLICE("[c-a]"), SLICE("b")));
    assert_true(glob_match(SLICE("[ab"), SLICE("b")));
    assert_true(glob_match(SLICE("[\\]]"), SLICE("]")));
    assert_true(glob_match(SLICE("a\\"), SLICE("a\\")));
    assert_false(glob_match(SLICE("[!a]"), SLICE("b")));
    assert_false(glob_match(SLICE("[]"), SLICE("]")));
}

TEST(many_stars_do_not_backtrack_without_end)
{
    struct buffer pattern = {0}, text = {0};
    for (int i = 0; i < 200; i++)
        buffer_append(&pattern, SLICE("a*"));
    buffer_append(&pattern, SLICE("b"));
    append_random(&text, SLICE("a"), 5000);
    assert_false(glob_match(buffer_slice(&pattern), buffer_slice(&text)));
    buffer_free(&pattern);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_read_as_redis_reads_them),
        cmocka_unit_test(keywords_ignore_case_but_not_a_nul),
        cmocka_unit_test(splitting_keeps_empty_parts),
        cmocka_unit_test(utf8_refuses_overlong_surrogate_and_cut_sequences),
        cmocka_unit_test(quoted_words_follow_redis_conf),
        cmocka_unit_test(globs_agree_with_fnmatch_where_both_mean_the_same),
        cmocka_unit_test(long_runs_are_found_in_long_texts),
        cmocka_unit_test(globs_follow_redis_where_fnmatch_differs),
        cmocka_unit_test(many_stars_do_not_backtrack_without_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
