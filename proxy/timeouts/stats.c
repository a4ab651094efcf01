#include "timeouts/stats.h"

struct timeout_stats timeout_stats;
