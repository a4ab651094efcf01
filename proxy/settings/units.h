/* units.h: durations and sizes, as settings and commands spell them. */
#pragma once

#include "base/buffer.h"

/* A number, whole or decimal, with `ms`, `s`, `m`, `h`, `d` or `w`; bare means seconds. Never negative. */
MUST_CHECK bool units_parse_duration(struct slice text, int64_t *milliseconds);
/* If the text was refused because it can be read in two ways, a phrase that says so and what to write. */
const char *units_duration_ambiguity(struct slice text);
/* A number with `kb`, `mb` or `gb`; bare means bytes. Never negative. */
MUST_CHECK bool units_parse_size(struct slice text, int64_t *bytes);

/* These append what the functions above read. */
void units_format_duration(int64_t milliseconds, struct buffer *out);
void units_format_size(int64_t bytes, struct buffer *out);
