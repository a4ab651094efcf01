/* observer_lock.h: what observer_lock.lua answers. */
#pragma once

enum observer_lock {
    OBSERVER_LOCK_ELSEWHERE,
    OBSERVER_LOCK_ABSENT, /* and was not to be made */
    OBSERVER_LOCK_HELD,
    OBSERVER_LOCK_TAKEN_OVER,
};
