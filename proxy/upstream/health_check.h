/* health_check.h: reading each master's facts, and judging whether Redis can be used. */
#pragma once

/* Starts the checks that are due, and fails those that are late. */
void health_check_tick(void);
/* Checks each master now, or again as soon as its running check is over. */
void health_check_hurry(void);
/* Calls back once each live master has had a check that began after this call. */
void health_check_await(void (*done)(void *context), void *context);
