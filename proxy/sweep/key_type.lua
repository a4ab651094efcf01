--#include "sweep/key_type.h"
local key_types = {
    string = TYPE_STRING, hash = TYPE_HASH, list = TYPE_LIST, set = TYPE_SET, zset = TYPE_ZSET,
    stream = TYPE_STREAM, none = TYPE_NONE,
}

-- A key whose slot has left this node counts as one of a type that is not known.
local function type_of(key)
    return key_types[redis.pcall('TYPE', key).ok] or TYPE_OTHER
end
