/* tally.h: keys and bytes by prefix and by age, in bounded memory, and the tables that show them. */
#pragma once

#include "base/buffer.h"

/* With conditions, keys that have no stamp cannot meet them, and are counted outside the tables. */
struct tally *tally_new(bool has_conditions);
void tally_free(struct tally *tally);

void tally_add(struct tally *tally, struct slice key, int64_t bytes, int64_t age_ms);
void tally_add_unstamped(struct tally *tally, struct slice key, int64_t bytes);
void tally_format(struct tally *tally, struct buffer *out);
