/* Redis's bytes. However they are cut their frames end at the same places, and looking into a whole frame or
 * decoding it never leaves that frame. */
#include "resp/reply_framer.h"
#include "fuzz.h"
#include "resp/value.h"
#include "resp/writer.h"

static void find_ends(struct slice input, size_t step, struct buffer *account)
{
    struct reply_framer framer = {0};
    enum frame_status status = FRAME_INCOMPLETE;
    for (size_t arrived = 0, taken = 0; arrived < input.size && status != FRAME_MALFORMED;) {
        arrived = fuzz_arrive(input, arrived, step);
        do {
            struct slice fresh = fuzz_copy((struct slice){input.data + taken, arrived - taken});
            size_t scanned = 0;
            status = reply_framer_scan(&framer, fresh, &scanned);
            assert(scanned <= fresh.size);
            fuzz_free(fresh);
            taken += scanned;
            if (status == FRAME_COMPLETE)
                resp_integer(account, (int64_t)taken);
        } while (status == FRAME_COMPLETE && taken < arrived);
    }
    resp_integer(account, status == FRAME_MALFORMED);
}

static void look_into(struct slice borrowed)
{
    struct slice frame = fuzz_copy(borrowed), elements, element;
    struct slice text = frame_text(frame);
    assert(text.size == 0 || (text.data > frame.data && text.data + text.size < frame.data + frame.size));
    assert(frame_integer(frame) == 0 || text.size > 0);
    size_t count, found = 0;
    if (frame_open(frame, &elements, &count)) {
        assert(!frame_is_null(frame) && !frame_is_error(frame));
        /* A push in mid-reply is not counted in the header. */
        while (frame_next(&elements, &element))
            found += element.data[0] != '>';
        assert(elements.size == 0 && (found == count || memchr(frame.data + 1, '>', frame.size - 1)));
    }
    value_free(value_decode(frame));
    fuzz_free(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    fuzz_cuts(input, find_ends);
    for (struct slice frame; frame_next(&input, &frame);)
        look_into(frame);
    return 0;
}
