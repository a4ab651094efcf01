#include "archive/exchange.h"

#include "base/identity.h"
#include "base/loop.h"
#include "coord/shared.h"
#include "upstream/control.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

/* An entry's name is "PROXY EXCHANGE", and its value "NUMBER QUESTION", or no question to ask for the next
 * part. A part is "NUMBER LEFT BYTES", with the number of its question and how many bytes are still to come.
 */
#define SECTION "readers"

enum {
    PART_BYTES = READER_PAGE_BYTES + READER_PAGE_BYTES / 4,
    FIRST_PATIENCE_US = 4 * SECOND_US, /* a proxy that is frozen may not be needed */
    LATER_PATIENCE_US = 8 * SECOND_US,
    SHORTEST_POLL_US = 200,
    LONGEST_POLL_US = 50 * MILLISECOND_US,
    ENTRY_MS = 6 * 3600 * 1000, /* after which the reader of a restore that was killed is freed */
};

static struct script part_script = {.source =
#include "archive/exchange.lua.h"
};

/* Leaves the part, or without one takes out what is there. */
static void swap_part(struct slice name, const struct buffer *part, control_done done, void *context)
{
    struct control_call call = {
        .script = &part_script, .slot = topology_is_cluster() ? 0 : NO_SLOT, .follow_ask = true};
    control_call_add_own_key(&call, OWN_ANSWERS);
    words_add(&call.words, name);
    if (part)
        words_add(&call.words, buffer_slice(part));
    control_send(&call, done, context);
}

static int64_t take_number(struct slice *text)
{
    struct slice word;
    int64_t number;
    return slice_split(text, ' ', &word) && slice_to_integer(word, &number) ? number : -1;
}

/* Asking */

struct exchange {
    struct reader *reader; /* if it is this proxy's; else the rest is used */
    exchange_done done;
    void *context;

    char *name;
    int64_t number, asked_us;
    struct buffer answer;
    struct timer *poll;
    bool is_in_flight, is_freed;
};

static void finish(struct exchange *exchange, redisReply *answer)
{
    buffer_free(&exchange->answer);
    exchange->done(exchange->context, answer);
    if (answer)
        value_free(answer);
}

static void fail(struct exchange *exchange, const char *error)
{
    buffer_free(&exchange->answer);
    resp_error(&exchange->answer, "%s", error);
    finish(exchange, value_decode(buffer_slice(&exchange->answer)));
}

/* Ends a call to Redis. False if that was all that a freed exchange was waiting for. */
static bool has_landed(struct exchange *exchange)
{
    exchange->is_in_flight = false;
    if (!exchange->is_freed)
        return true;
    exchange_free(exchange);
    return false;
}

static void on_asked(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct exchange *exchange = context;
    if (!has_landed(exchange))
        return;
    if (error)
        fail(exchange, error);
    else
        timer_start(exchange->poll, SHORTEST_POLL_US);
}

static void send_question(struct exchange *exchange, struct words *question)
{
    struct buffer value = {0};
    buffer_printf(&value, "%" PRId64 " ", ++exchange->number);
    if (question)
        words_finish(question, &value);
    struct shared_change change = {SECTION, slice_of(exchange->name), buffer_slice(&value),
                                   .for_ms = ENTRY_MS};
    exchange->asked_us = clock_now_us();
    exchange->is_in_flight = true;
    shared_write(&change, 1, on_asked, exchange);
    buffer_free(&value);
}

static void wait_longer(struct exchange *exchange)
{
    int64_t waited_us = clock_now_us() - exchange->asked_us;
    if (waited_us > (exchange->number == 1 ? FIRST_PATIENCE_US : LATER_PATIENCE_US))
        finish(exchange, NULL);
    else
        timer_start(exchange->poll, MIN(MAX(waited_us / 4, SHORTEST_POLL_US), LONGEST_POLL_US));
}

static void on_polled(void *context, const redisReply *reply)
{
    struct exchange *exchange = context;
    if (!has_landed(exchange))
        return;
    struct slice part = value_bytes(reply);
    if (value_is_error(reply)) {
        fail(exchange, reply->str);
    } else if (take_number(&part) != exchange->number) {
        wait_longer(exchange);
    } else {
        bool is_last = take_number(&part) <= 0;
        buffer_append(&exchange->answer, part);
        if (is_last)
            finish(exchange, value_decode(buffer_slice(&exchange->answer)));
        else
            send_question(exchange, NULL);
    }
}

static void poll_for_part(void *context)
{
    struct exchange *exchange = context;
    exchange->is_in_flight = true;
    swap_part(slice_of(exchange->name), NULL, on_polled, exchange);
}

static void on_own_answer(void *exchange, struct slice answer)
{
    finish(exchange, value_decode(answer));
}

void exchange_ask(struct exchange *exchange, struct words *question, exchange_done done, void *context)
{
    exchange->done = done;
    exchange->context = context;
    if (!exchange->reader) {
        send_question(exchange, question);
        return;
    }
    struct buffer encoded = {0};
    words_finish(question, &encoded);
    reader_answer(exchange->reader, buffer_slice(&encoded), on_own_answer, exchange);
    buffer_free(&encoded);
}

struct exchange *exchange_with_reader(struct reader *reader)
{
    struct exchange *exchange = alloc_zeroed(sizeof *exchange);
    exchange->reader = reader;
    return exchange;
}

struct exchange *exchange_with_proxy(struct slice id)
{
    char own_name[RANDOM_ID_SIZE];
    random_id(own_name);
    struct exchange *exchange = alloc_zeroed(sizeof *exchange);
    exchange->name = alloc_printf("%.*s %s", SLICE_SHOWN(id), own_name);
    exchange->poll = timer_new(poll_for_part, exchange);
    return exchange;
}

void exchange_free(struct exchange *exchange)
{
    if (exchange->number > 0 && !exchange->is_freed) {
        shared_write(&(struct shared_change){SECTION, slice_of(exchange->name), .removes = true}, 1, NULL,
                     NULL);
        swap_part(slice_of(exchange->name), NULL, NULL, NULL);
    }
    exchange->is_freed = true;
    if (exchange->is_in_flight)
        return;
    if (exchange->reader)
        reader_free(exchange->reader);
    else
        timer_free(exchange->poll);
    buffer_free(&exchange->answer);
    free(exchange->name);
    free(exchange);
}

/* Answering */

struct loan {
    struct slice name;
    struct reader *reader;
    int64_t number; /* of the last question */
    bool is_reading;
    struct buffer unsent;
    int64_t answered_us;
    struct timer *poll;
    struct loan *next;
};

static struct loan *loans;

/* News of the shared state comes only twenty times a second, and the next question follows an answer at once.
 */
static void await_question(void *context)
{
    struct loan *loan = context;
    int64_t waited_us = clock_now_us() - loan->answered_us;
    if (loan->is_reading || waited_us > LONGEST_POLL_US)
        return;
    shared_refresh(NULL, NULL);
    timer_start(loan->poll, MAX(waited_us / 2, SHORTEST_POLL_US));
}

static void send_part(struct loan *loan)
{
    struct slice unsent = buffer_slice(&loan->unsent);
    size_t size = MIN(unsent.size, PART_BYTES);
    struct buffer part = {0};
    buffer_printf(&part, "%" PRId64 " %zu ", loan->number, unsent.size - size);
    buffer_append(&part, (struct slice){unsent.data, size});
    buffer_consume(&loan->unsent, size);
    swap_part(loan->name, &part, NULL, NULL);
    buffer_free(&part);
    loan->answered_us = clock_now_us();
    timer_start(loan->poll, SHORTEST_POLL_US);
}

static void on_read(void *context, struct slice answer)
{
    struct loan *loan = context;
    loan->is_reading = false;
    buffer_free(&loan->unsent);
    buffer_append(&loan->unsent, answer);
    send_part(loan);
}

static struct loan *loan_for(struct slice name)
{
    struct loan *loan = loans;
    while (loan && !slice_equal(loan->name, name))
        loan = loan->next;
    if (!loan) {
        loan = alloc_zeroed(sizeof *loan);
        *loan = (struct loan){
            .name = slice_copy(name), .reader = reader_new(NULL), .poll = timer_new(await_question, loan)};
        LL_PREPEND(loans, loan);
    }
    return loan;
}

static void answer(struct loan *loan, struct slice question)
{
    int64_t number = take_number(&question);
    if (number <= loan->number || loan->is_reading)
        return;
    loan->number = number;
    loan->is_reading = question.size > 0;
    if (loan->is_reading)
        reader_answer(loan->reader, question, on_read, loan);
    else
        send_part(loan);
}

static void end_loan(struct loan *loan)
{
    LL_DELETE(loans, loan);
    swap_part(loan->name, NULL, NULL, NULL);
    reader_free(loan->reader);
    timer_free(loan->poll);
    buffer_free(&loan->unsent);
    free((char *)loan->name.data);
    free(loan);
}

static void on_questions_changed(void)
{
    struct loan *loan, *next;
    LL_FOREACH_SAFE (loans, loan, next)
        if (!shared_find(SECTION, loan->name))
            end_loan(loan);
    for (const struct shared_entry *entry = shared_first(SECTION); entry; entry = shared_next(entry))
        if (slice_starts_with(entry->name, identity_own()->id))
            answer(loan_for(entry->name), entry->value);
}

void exchange_start(void)
{
    shared_on_change(SECTION, on_questions_changed);
}
