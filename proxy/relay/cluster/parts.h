/* parts.h: serving one command by several. Each part is a request of its own, right behind the whole in the
 * client's queue, so it is stamped, ordered and redirected like any other. */
#pragma once

#include "base/buffer.h"
#include "relay/core/handling.h"
#include "relay/core/request.h"
#include "upstream/commands.h"

struct parts;

/* Gets the parts' replies in the order they were added, and must see that the whole is finished. */
typedef void (*parts_merge)(struct request *whole, struct args replies);

struct parts *parts_begin(struct request *whole, parts_merge merge);
/* Returns a part with the whole's command and flags, for the caller to forward. */
struct request *parts_add(struct parts *parts, struct slice frame, struct node *node, int slot);
/* Says that all parts are added. The merge may run before this returns. */
void parts_end(struct parts *parts);

/* If a part failed, answers the whole with the first error and returns true. */
bool parts_pass_error(struct request *whole, struct args replies);
/* Answers the whole, by way of its reply handler, and frees `reply`. */
void parts_answer(struct request *whole, struct buffer *reply);
void parts_answer_merged(struct request *whole, enum merge how, struct args replies);

/* Splits a command whose keys are in several slots. False unless the server's tips say that it can be. */
bool split_start(struct request *request, struct args keys);

/* merge.c: making one reply of those that several masters gave to one command, or to its parts. */

/* The merge that the server's tip asks for. False if the tip says that only special knowledge would do. */
bool merge_by_tip(const struct command *command, enum merge *how);

/* There is at least one reply. Uses up the slices in `replies`. */
void merge_replies(enum merge how, struct args command, struct args replies, struct buffer *out);
/* Its case for INFO. `chosen` is one of the replies. */
void merge_info(struct slice chosen, struct args replies, struct buffer *out);
