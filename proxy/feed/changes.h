/* changes.h: new code uses feed.h. */
#pragma once

#include "feed/feed.h"

#define changes_start feed_start
#define changes_stop feed_stop
#define changes_metrics feed_list_metrics
