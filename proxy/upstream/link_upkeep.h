/* link_upkeep.h: ending links on which Redis has fallen silent, and keeping quiet ones from being ended. */
#pragma once

void link_upkeep_start(void);
