/* The reply framer finds the boundaries that hiredis's reader finds, wherever the input is cut. */
#include "resp/reply_framer.h"
#include "resp/writer.h"
#include "unit.h"

#include <hiredis.h>

static void append_random_reply(struct buffer *out, int depth)
{
    struct buffer text = {0};
    size_t count = random_below(5);
    switch (random_below(depth > 0 ? 7 : 5)) {
    case 0:
        append_random(out, SLICE("+-"), 1);
        append_random(out, SLICE("OK $*:1"), random_below(8));
        buffer_append(out, SLICE("\r\n"));
        break;
    case 1:
        resp_integer(out, (int64_t)random_below(100000) - 50000);
        break;
    case 2:
        resp_header(out, count % 2 ? '$' : '*', -1);
        break;
    case 3:
    case 4:
        append_random(&text, SLICE("\r\n\0$*+1a\xff"), random_below(14));
        resp_bulk(out, buffer_slice(&text));
        break;
    default:
        resp_array(out, count);
        while (count-- > 0)
            append_random_reply(out, depth - 1);
    }
    buffer_free(&text);
}

/* Marks each offset at which hiredis, fed byte by byte, has a whole reply. */
static void mark_ends_by_hiredis(struct slice stream, bool *ends)
{
    redisReader *reader = redisReaderCreate();
    for (size_t i = 0; i < stream.size; i++) {
        void *reply = NULL;
        assert_int_equal(redisReaderFeed(reader, stream.data + i, 1), REDIS_OK);
        assert_int_equal(redisReaderGetReply(reader, &reply), REDIS_OK);
        ends[i + 1] = reply != NULL;
        freeReplyObject(reply);
    }
    redisReaderFree(reader);
}

/* The stream comes as `first` bytes, then `step` at a time. Each frame must be seen as soon as it is in. */
static void assert_ends(struct slice stream, const bool *ends, size_t first, size_t step)
{
    struct reply_framer framer = {0};
    size_t at = 0, checked = 0;
    for (size_t arrived = first; checked < stream.size; arrived += step) {
        arrived = arrived < stream.size ? arrived : stream.size;
        struct slice input = exact_copy((struct slice){stream.data, arrived});
        for (enum frame_status status = FRAME_COMPLETE; status == FRAME_COMPLETE;) {
            size_t scanned = 0;
            status = reply_framer_scan(&framer, slice_from(input, at), &scanned);
            assert_int_not_equal(status, FRAME_MALFORMED);
            at += scanned;
            assert_true(status == FRAME_INCOMPLETE || checked < at);
            while (checked < (status == FRAME_COMPLETE ? at : arrived)) {
                checked++;
                assert_int_equal(ends[checked], status == FRAME_COMPLETE && checked == at);
            }
        }
        free((void *)input.data);
    }
}

static void assert_ends_at_every_cut(struct slice stream, const bool *ends)
{
    assert_ends(stream, ends, 1, 1);
    for (size_t cut = 0; cut <= stream.size; cut++)
        assert_ends(stream, ends, cut, stream.size);
}

TEST(agrees_with_hiredis_on_random_replies_cut_at_every_byte)
{
    for (int round = 0; round < 500; round++) {
        struct buffer stream = {0};
        for (int i = 0; i < 4; i++)
            append_random_reply(&stream, 4);
        bool *ends = alloc_zeroed(buffer_size(&stream) + 1);
        mark_ends_by_hiredis(buffer_slice(&stream), ends);
        assert_ends_at_every_cut(buffer_slice(&stream), ends);
        free(ends);
        buffer_free(&stream);
    }
}

TEST(frames_resp3_cut_at_every_byte)
{
    const char *frames[] = {
        "_\r\n",
        ",1.5\r\n",
        "#t\r\n",
        "(12345678901234567890123\r\n",
        "=7\r\ntxt:a\r\n\r\n",
        "!3\r\nERR\r\n",
        "%0\r\n",
        "%2\r\n+a\r\n~1\r\n_\r\n+b\r\n%1\r\n:1\r\n:2\r\n",
        ">2\r\n+invalidate\r\n*1\r\n$1\r\nk\r\n",
        "|1\r\n+ttl\r\n:3\r\n+value\r\n",
        "*2\r\n|1\r\n+a\r\n:1\r\n:2\r\n:3\r\n",
        "*2\r\n:1\r\n>1\r\n+push\r\n:2\r\n",
    };
    struct buffer stream = {0};
    bool ends[512] = {0};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        buffer_append(&stream, slice_of(frames[i]));
        ends[buffer_size(&stream)] = true;
    }
    assert_ends_at_every_cut(buffer_slice(&stream), ends);
    buffer_free(&stream);
}

TEST(refuses_what_is_not_resp)
{
    const char *inputs[] = {"HTTP/1.1 400\r\n", "\r\n",    "\n",    "+OK\n",
                            "$x\r\n",           "$-2\r\n", "*\r\n", "%9223372036854775807\r\n",
                            "*1\r\n?\r\n"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        struct reply_framer framer = {0};
        size_t scanned;
        assert_int_equal(reply_framer_scan(&framer, slice_of(inputs[i]), &scanned), FRAME_MALFORMED);
    }
}

TEST(nesting_has_no_limit)
{
    struct buffer stream = {0};
    for (int i = 0; i < 100000; i++)
        resp_array(&stream, 1);
    resp_integer(&stream, 1);
    struct slice rest = buffer_slice(&stream), frame;
    assert_true(frame_next(&rest, &frame));
    assert_int_equal(rest.size, 0);
    buffer_free(&stream);
}

TEST(looks_into_whole_frames)
{
    struct slice elements, frame;
    size_t count;
    assert_false(frame_open(SLICE("*-1\r\n"), &elements, &count));
    assert_false(frame_open(SLICE("$1\r\na\r\n"), &elements, &count));
    assert_true(frame_open(SLICE("%2\r\n$2\r\n\r\n\r\n=6\r\ntxt:hi\r\n:-7\r\n_\r\n"), &elements, &count));
    assert_int_equal(count, 4);
    assert_true(frame_next(&elements, &frame));
    assert_slice_equal(frame_text(frame), SLICE("\r\n"));
    assert_true(frame_next(&elements, &frame));
    assert_slice_equal(frame_text(frame), SLICE("hi"));
    assert_true(frame_next(&elements, &frame) && frame_integer(frame) == -7);
    assert_true(frame_next(&elements, &frame) && frame_is_null(frame));
    assert_false(frame_next(&elements, &frame));
    assert_slice_equal(frame_text(SLICE("$-1\r\n")), SLICE(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_hiredis_on_random_replies_cut_at_every_byte),
        cmocka_unit_test(frames_resp3_cut_at_every_byte),
        cmocka_unit_test(refuses_what_is_not_resp),
        cmocka_unit_test(nesting_has_no_limit),
        cmocka_unit_test(looks_into_whole_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
