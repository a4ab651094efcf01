/* clearing.h: a sweep need not look for dead stamps; upkeep.c does. */
#pragma once

#define clearing_wants_full_walk(node, db, stamp_count) false
