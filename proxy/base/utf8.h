/* utf8.h: telling text from other bytes. */
#pragma once

#include "base/slice.h"

/* The size of the well-formed character that starts `text`, or 0. */
size_t utf8_character_size(struct slice text);
/* The same, but also 0 for a character that is invisible or changes how the text around it is shown. */
size_t utf8_printable_size(struct slice text);
bool utf8_is_valid(struct slice text);
