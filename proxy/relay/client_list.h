/* client_list.h: describing the proxy's clients in the format of CLIENT LIST. */
#pragma once

#include "base/buffer.h"

/* Appends a line a client; `private=` says why it has a connection of its own, or `no`. */
void client_list_describe(struct buffer *out);
