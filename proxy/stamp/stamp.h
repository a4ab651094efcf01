/* stamp.h: getting a write its stamp before it runs, and knowing afterwards whether that stamp still stands.
 *
 * A stamp is either inline, which means on the write's own connection and just before it, or it goes ahead on
 * the control connection and is awaited. Either way one script stamps a whole batch of writes. To callers a
 * key counts as stamped whenever it has no old stamp: one that matches no-stamp loses its stamp, and one that
 * stamp-memory-limit leaves out never had one.
 *
 * While the change feed is on, no stamp stands until the write is recorded there too: see recording.h. */
#pragma once

#include "stamp/batch.h"
#include "stamp/memory.h"

enum {
    STAMP_MOST_NEEDED_COMMANDS = 8,
};

struct stamp_ticket;

/* `error` is NULL if the keys were stamped. */
typedef void (*stamp_done)(struct stamp_ticket *ticket, const char *error);

/* A request's part of a batch. Embedded in the request, which must live until `done` has run. */
struct stamp_ticket {
    struct stamp_batch *batch; /* NULL if no stamp was asked for */
    size_t keys_at;
    uint32_t first_write, write_count;
    enum {
        TICKET_IN_DOUBT, /* the write may have landed long after its stamp */
        TICKET_TO_CHECK, /* its stamp is recent enough, unless a flush has removed it */
        TICKET_STANDS,
    } verdict;
    struct pin_set *pins;
    struct stamp_recording {
        struct trailer *trailer;
        bool has_source;
        int source_db;
        stamp_done done;
    } recording;
    stamp_done done;
    struct stamp_ticket *next;
};

/* Send the write on this connection next. For a transaction, call this once for each write before sending
 * any. */
void stamp_inline(struct stamp_ticket *ticket, struct connection *connection, int db, int slot,
                  struct args keys);

/* Send the write once `done` has run. After an error do not send it: it would land on its old stamp. */
void stamp_ahead(struct stamp_ticket *ticket, int db, int slot, struct args keys, stamp_done done);

/* In place of those two, for a write that may block and then write a key which exists, as BLMOVE does. They
 * also pin the keys: no sweep by any proxy deletes them until the ticket is released. */
void stamp_inline_of_block(struct stamp_ticket *ticket, struct connection *connection, int db, int slot,
                           struct args keys);
void stamp_ahead_of_block(struct stamp_ticket *ticket, int db, int slot, struct args keys, stamp_done done);

/* Adds another write, with a number of its own, to a ticket that has just been issued. */
void stamp_also(struct stamp_ticket *ticket, int slot, struct args keys);

/* Says that the write, stamped in the database that it moves its key to, also changes this one. */
void stamp_note_source(struct stamp_ticket *ticket, int db);

/* To be asked when the write's reply is in. If the answer is no, the reply must wait for stamp_again. */
bool stamp_stands(struct stamp_ticket *ticket, bool may_have_blocked);
bool stamp_failed(const struct stamp_ticket *ticket);
void stamp_again(struct stamp_ticket *ticket, stamp_done done);

void stamp_release(struct stamp_ticket *ticket);

/* A flush or SWAPDB may fall between another client's stamp and its write. Call these around each. */
void stamp_note_flush_sent(void);
void stamp_note_flush_over(void);

/* Fills in the commands that a user must be allowed for inline stamps to work, and returns how many. */
size_t stamp_needed_commands(struct words commands[STAMP_MOST_NEEDED_COMMANDS]);

/* Appends a script that is replicated although it changes nothing. */
void stamp_encode_touch(int slot, struct buffer *out);

/* Whether a command, quoted as MONITOR shows it, is part of an inline stamp. */
bool stamp_is_monitored_command(struct slice command);
