/* registry.h: new code uses feed_is_on of feed.h. */
#pragma once

#include "feed/streams.h"
