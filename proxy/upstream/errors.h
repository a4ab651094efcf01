/* errors.h: what an error from Redis, or from a connection to it, means for whoever got it. */
#pragma once

#include "base/buffer.h"

enum error_kind {
    /* Redis cannot serve this just now, and will again by itself: it is out of reach, loading, busy or
     * demoted, or the slot is moving. Try later, and do not report the job as broken. */
    ERROR_PASSING,
    ERROR_WRITES_STOPPED, /* Redis takes no writes until its operator acts, as when it cannot save */
    ERROR_NO_MEMORY,
    ERROR_REFUSED, /* the server lacks the command or forbids it, which no retry changes */
    ERROR_OTHER,
};

/* `text` is the error without its leading '-'. */
enum error_kind error_kind_of(struct slice text);
