/* sentinel.h: following the master that Sentinel names.
 *
 * Every sentinel is asked all the time, so none that is down or slow delays a failover. Where they disagree,
 * the higher configuration epoch wins. No server is used before it has itself said that it is a master. */
#pragma once

#include "upstream/node.h"

/* Keeps moving `node` to the master's address. */
void sentinel_follow(struct node *node);
/* Calls back once a master is known, or every sentinel has failed to name one. Without Sentinel, at once. */
void sentinel_await_first_round(void (*done)(void));
