/* lcn.h: the handlers of LCN's subcommands. Their table is in lifecycle.c. */
#pragma once

#include "verb/verb.h"

void lcn_get(struct request *request);
void lcn_info(struct request *request);
void lcn_current(struct request *request);
void lcn_touch(struct request *request);
void lcn_adopt(struct request *request);
void lcn_import(struct request *request);
void lcn_settime(struct request *request);
