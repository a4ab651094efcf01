/* exchange.h: putting questions to the reader of any proxy, one at a time.
 *
 * Proxies cannot reach each other, only Redis. So a question is an entry of the shared state, which wakes the
 * proxy that it names. An answer is too large for every proxy to copy: it goes through a hash of its own, in
 * parts that a nearly full Redis can hold, and the asker takes each part out before it asks for the next.
 * The other proxy frees its reader when the entry is removed. This proxy's own reader is simply called. */
#pragma once

#include "archive/reader.h"

/* `answer` lives until this returns. It is NULL if the other proxy has not answered in time. */
typedef void (*exchange_done)(void *context, const redisReply *answer);

/* Starts answering other proxies. */
void exchange_start(void);

struct exchange *exchange_with_proxy(struct slice id);
/* Takes the reader. */
struct exchange *exchange_with_reader(struct reader *reader);
/* Takes the words. `done` runs later, unless the exchange is freed first. */
void exchange_ask(struct exchange *exchange, struct words *question, exchange_done done, void *context);
void exchange_free(struct exchange *exchange);
