/* control.h: the subcommands of LCN that show and stop passes. */
#pragma once

void sweep_control_start(void);
