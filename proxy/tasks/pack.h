/* pack.h: appending MessagePack values. A script reads a run of them with one call of cmsgpack.unpack, which
 * costs Redis far less than an argument for each. */
#pragma once

#include "base/buffer.h"

void pack_nil(struct buffer *out);
void pack_boolean(struct buffer *out, bool value);
/* The value is not negative. */
void pack_integer(struct buffer *out, int64_t value);
void pack_double(struct buffer *out, double value);
void pack_bytes(struct buffer *out, struct slice bytes);

/* These write nil for 0, and for NULL data. */
void pack_integer_or_nil(struct buffer *out, int64_t value);
void pack_bytes_or_nil(struct buffer *out, struct slice bytes);

/* Writes the two serials of a delivery's token (see token.lua), or two zeros if it is no token. */
void pack_token(struct buffer *out, struct slice token);
