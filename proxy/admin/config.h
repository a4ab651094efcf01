/* config.h: PROXY CONFIG and PROXY RELOAD. */
#pragma once

#include "verb/verb.h"

void config_run(struct request *request);
void config_reload(struct request *request);
