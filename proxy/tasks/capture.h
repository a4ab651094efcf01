/* capture.h: timeout-capture, which holds back the tasks among what clients LPUSH to certain lists. */
#pragma once

void capture_start(void);
