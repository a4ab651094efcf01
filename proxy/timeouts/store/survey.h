/* survey.h: reading every partition of a server, in all its databases, with one call on the side line. */
#pragma once

#include "upstream/own.h"

/* The script includes survey.lua. */
void survey_node(struct node *node, struct script *script, own_done done, void *context);
