/* background.h: the pass that runs every sweep-interval, over all databases, on one proxy at a time. */
#pragma once

void background_start(void);
void background_stop(void);
