#include "tasks/stats.h"

struct timeout_stats timeout_stats;
