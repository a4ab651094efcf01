/* capture.h: timeout-capture, which holds back the tasks among what clients LPUSH to one list. */
#pragma once

void capture_start(void);
