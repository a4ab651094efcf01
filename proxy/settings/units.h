/* units.h: durations and sizes, as settings and commands spell them. */
#pragma once

#include "base/slice.h"

/* A number, whole or decimal, with `ms`, `s`, `m`, `h` or `d`; bare means seconds. Never negative. */
MUST_CHECK bool units_parse_duration(struct slice text, int64_t *milliseconds);
/* A number with `kb`, `mb` or `gb`; bare means bytes. Never negative. */
MUST_CHECK bool units_parse_size(struct slice text, int64_t *bytes);
