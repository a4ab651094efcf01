/* glob.h: patterns as KEYS and SCAN read them. fnmatch stops at a NUL and reads brackets otherwise. */
#pragma once

#include "base/slice.h"

bool glob_match(struct slice pattern, struct slice text);
