/* celery.h: finding Celery's bindings. Celery keeps a queue in a list of any name, and only a member of some
 * set "_kombu.binding.EXCHANGE" gives it away. Nothing names those sets, so a pass has to look for them. */
#pragma once

#include "base/buffer.h"

#define KOMBU_BINDING "_kombu.binding."

/* The names live until this returns. `error` is NULL, or why there are none. If there are too many to list,
 * `are_all` is false. */
typedef void (*celery_found)(void *context, struct args bindings, bool are_all, const char *error);

/* `found` may run before this returns, with what a recent pass has found. Unless `is_paced`, that runs at
 * full speed. */
void celery_find_bindings(int db, bool is_paced, celery_found found, void *context);
