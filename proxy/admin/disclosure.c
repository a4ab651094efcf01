#include "admin/disclosure.h"

#include "base/gather.h"

#include <stdlib.h>
#include <utlist.h>

struct element {
    struct disclosure *disclosure;
    struct buffer whole, censored;
    bool allowed;
    struct element *prev, *next;
};

struct disclosure {
    struct request *request;
    size_t most_elements, allowed_count;
    struct element *elements;
    struct gather answers;
};

static void send_reply(struct gather *answers)
{
    struct disclosure *disclosure = CONTAINER_OF(answers, struct disclosure, answers);
    struct request *request = disclosure->request;
    struct buffer shown = {0};
    size_t count = 0;
    struct element *element, *next;
    DL_FOREACH_SAFE (disclosure->elements, element, next) {
        struct buffer *form = element->allowed ? &element->whole : &element->censored;
        if (buffer_size(form) > 0 && count < disclosure->most_elements) {
            buffer_move(&shown, form);
            count++;
        }
        buffer_free(&element->whole);
        buffer_free(&element->censored);
        free(element);
    }
    free(disclosure);
    resp_array(&request->reply, count);
    buffer_move(&request->reply, &shown);
    request_finish(request);
}

struct disclosure *disclosure_begin(struct request *request, size_t most_elements)
{
    struct disclosure *disclosure = alloc_zeroed(sizeof *disclosure);
    *disclosure = (struct disclosure){request, .most_elements = most_elements};
    gather_begin(&disclosure->answers, send_reply);
    return disclosure;
}

static void on_answer(void *context, const char *refusal)
{
    struct element *element = context;
    element->allowed = !refusal;
    element->disclosure->allowed_count += !refusal;
    gather_arrive(&element->disclosure->answers);
}

void disclosure_add(struct disclosure *disclosure, int db, struct args keys, struct buffer *whole,
                    struct buffer *censored)
{
    struct element *element = alloc_zeroed(sizeof *element);
    element->disclosure = disclosure;
    buffer_move(&element->whole, whole);
    if (censored)
        buffer_move(&element->censored, censored);
    DL_APPEND(disclosure->elements, element);

    /* Some patterns match the name "*", but only the right to all keys also covers the empty name. */
    struct words reading = keys.count ? WORDS(keys.count == 1 ? "GET" : "MGET") : WORDS("MGET", "*", "");
    for (size_t i = 0; i < keys.count; i++)
        words_add(&reading, keys.at[i]);
    gather_expect(&disclosure->answers);
    verb_ask_in(disclosure->request, db, &reading, on_answer, element);
}

bool disclosure_is_full(const struct disclosure *disclosure)
{
    return disclosure->allowed_count >= disclosure->most_elements;
}

void disclosure_end(struct disclosure *disclosure)
{
    gather_end(&disclosure->answers);
}

void disclosure_append_word(struct slice start, size_t full_size, struct buffer *out)
{
    buffer_append(out, start);
    if (full_size > start.size)
        buffer_printf(out, "... (%zu more bytes)", full_size - start.size);
}
