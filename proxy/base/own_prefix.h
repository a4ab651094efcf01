/* own_prefix.h: the start of every key that is reserved for the proxy. */
#pragma once

#include "base/buffer.h"

#define OWN_PREFIX "__lcnproxy:"

static inline bool own_key_is(struct slice key)
{
    return slice_starts_with(key, SLICE(OWN_PREFIX));
}
