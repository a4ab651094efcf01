/* glob.h: patterns as KEYS and SCAN read them. fnmatch stops at a NUL and reads brackets otherwise. */
#pragma once

#include "base/buffer.h"

enum {
    GLOB_LONGEST = 1024, /* the limit for patterns in settings and in the proxy's commands */
};

/* Within that limit, it takes a few steps for each byte of the text, whatever the pattern. */
bool glob_match(struct slice pattern, struct slice text);
/* For the name of a command or a setting, which is in lower case and is matched in any. */
bool glob_match_name(struct slice pattern, const char *name);
