/* element.h: recognising a task among the elements that an existing producer pushes. */
#pragma once

#include "base/buffer.h"

/* Whether the element is a JSON object with a string or number `id` and a number `ttl`. If so, the id's text
 * is appended to `id`. */
bool element_read_task(struct slice element, struct buffer *id, double *ttl);
