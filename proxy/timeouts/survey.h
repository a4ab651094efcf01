/* survey.h: reading all partitions of all databases, with one call a server on the side line. The poll finds
 * tasks that this proxy did not set; the census, declared in timeouts.h, counts them. */
#pragma once

void survey_start_polling(void);
void survey_stop_polling(void);
