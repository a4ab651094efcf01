/* Buffers keep their bytes in order through growing, sliding and reuse, and account for their memory. */
#include "unit.h"

static char byte_at(size_t position)
{
    return (char)(position % 251);
}

static void produce(struct buffer *buffer, size_t *produced, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    for (size_t i = 0; i < size; i++)
        room[i] = byte_at((*produced)++);
    buffer->end += size;
}

static void consume(struct buffer *buffer, size_t *consumed, size_t size)
{
    const char *bytes = buffer_slice(buffer).data;
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != byte_at((*consumed)++))
            fail_msg("byte %zu is wrong", *consumed - 1);
    buffer_consume(buffer, size);
}

TEST(is_a_queue_at_every_size)
{
    for (size_t largest = 4; largest <= 4 << 20; largest *= 4) {
        struct buffer buffer = {0};
        size_t produced = 0, consumed = 0;
        for (int step = 0; step < (largest < 100000 ? 200 : 10); step++) {
            produce(&buffer, &produced, 1 + random_below(largest));
            consume(&buffer, &consumed, random_below(buffer_size(&buffer) + 1));
            assert_int_equal(buffer_size(&buffer), produced - consumed);
            assert_int_equal(buffer_memory_in_use(), buffer.capacity);
        }
        consume(&buffer, &consumed, buffer_size(&buffer));
        assert_int_equal(buffer_memory_in_use(), 0);
    }
}

TEST(does_not_grow_under_a_steady_flow)
{
    struct buffer buffer = {0};
    size_t produced = 0, consumed = 0;
    produce(&buffer, &produced, 1000);
    for (int step = 0; step < 10000; step++) {
        produce(&buffer, &produced, 100);
        consume(&buffer, &consumed, 100);
    }
    assert_in_range(buffer.capacity, 1100, 4096);
    buffer_free(&buffer);
}

TEST(moves_into_empty_and_filled_buffers)
{
    struct buffer from = {0}, to = {0};
    buffer_printf(&from, "%s %d", "one", 1);
    const char *block = from.block;
    buffer_move(&to, &from);
    assert_ptr_equal(to.block, block);
    buffer_append(&from, SLICE(", two"));
    buffer_move(&to, &from);
    assert_int_equal(buffer_size(&from), 0);
    assert_drains_to(&to, "one 1, two");
    assert_int_equal(buffer_memory_in_use(), 0);
}

TEST(printable_text_is_utf8_on_one_line)
{
    struct buffer out = {0};
    buffer_append_printable(&out, SLICE("é\r\n\0\x7f\xff€\xe2\x82"));
    assert_drains_to(&out, "é\\x0d\\x0a\\x00\\x7f\\xff€\\xe2\\x82");
    buffer_append_printable(&out, SLICE("a\u202e\u202c\xc2\x9b\u2028\u061cש"));
    assert_drains_to(&out, "a\\xe2\\x80\\xae\\xe2\\x80\\xac\\xc2\\x9b\\xe2\\x80\\xa8\\xd8\\x9cש");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_a_queue_at_every_size),
        cmocka_unit_test(does_not_grow_under_a_steady_flow),
        cmocka_unit_test(moves_into_empty_and_filled_buffers),
        cmocka_unit_test(printable_text_is_utf8_on_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
