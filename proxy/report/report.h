/* report.h: LCN REPORT. */
#pragma once

void report_start(void);
