/* explain.h: what explain.lua answers for a key that exists. */
#pragma once

enum explain_field {
    EXPLAIN_VERDICT, /* verdict.lua's, or "moving" or "too_large" */
    EXPLAIN_NOW_MS,
    EXPLAIN_LCN, /* this and the next are -1 without a stamp */
    EXPLAIN_WRITTEN_MS,
    EXPLAIN_IDLE_SECONDS, /* -1 if Redis does not say */
    EXPLAIN_SHARES_CLOCK,
};
