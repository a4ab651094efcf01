#include "lifecycle/pass/stats.h"

struct sweeper_stats sweeper_stats;
