/* script_rights.h: the rights that a user needs for a command on tasks inside MULTI, where the script runs as
 * that user. Redis would find one missing only halfway through the script, after the rest of the transaction
 * had been committed, so all are asked for first. docs/timeouts.md lists them. */
#pragma once

#include "verb/verb.h"

/* `list` is that of a captured LPUSH, or has NULL data. A refusal names every command that the user lacks. */
void script_rights_check(const struct request *request, struct slice list, verb_permission done,
                         void *context);
