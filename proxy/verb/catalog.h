/* catalog.h: adds the proxy's verbs to the replies of COMMAND, from which tools learn what they can send. */
#pragma once

void catalog_start(void);
