/* serve.h: accepting clients, reading their commands, and closing them. */
#pragma once

#include "net/listener.h"

void serve_accept(const struct accepted *accepted);
void serve_start(void);
/* Periodic: looks after idle clients and connections. */
void serve_tend(void);
/* After each health check: lets in the clients that have waited for it. */
void serve_note_check(void);
/* Serves what was received already, ends blocked commands, and closes each client when it has its replies. */
void serve_drain(void);
