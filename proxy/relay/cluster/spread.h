/* spread.h: the commands without keys that concern more than one master.
 *
 * The server's command table has tips that say which those are and how their replies merge. A row of
 * serve/table.c overrides them where a server has none, or where the proxy knows better. */
#pragma once

#include "relay/cluster/parts.h"
#include "relay/core/request.h"

/* False if any one master can serve the command. */
bool spread_start(struct request *request);

/* Sends the command to every master, each time by way of its row. */
void spread_to_masters(struct request *request, parts_merge merge);
/* For CLIENT KILL. */
void spread_start_kill(struct request *request);

/* For SCAN and RANDOMKEY, over the keys of all masters. */
void scan_start(struct request *request);
void scan_start_randomkey(struct request *request);
