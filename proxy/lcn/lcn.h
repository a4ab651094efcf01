/* lcn.h: the subcommands of LCN that read and give stamps. */
#pragma once

/* GET, INFO, CURRENT and TOUCH */
void lcn_start(void);
/* ADOPT, IMPORT and SETTIME */
void adopt_start(void);
