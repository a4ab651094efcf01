/* observer.h: new code uses feed.h. */
#pragma once

#include "feed/feed.h"
