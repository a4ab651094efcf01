/* session.h: a person who is signed in to the console, and the connections on which their commands run. */
#pragma once

#include "net/http.h"

struct console_session;

/* These two answer the request, at once or later. They copy the words. */

/* Puts the user and password, or their lack, to Redis. The answer is the new session's token. */
void console_session_open(struct evhttp_request *request, struct args credentials);
/* The answer is the command's reply. If the browser leaves, so does the relay's client. */
void console_session_run(struct console_session *session, struct evhttp_request *request, int db,
                         struct args command);

/* The session whose token the request has, or NULL. */
struct console_session *console_session_of(struct evhttp_request *request);
/* Its running commands end as if their client had left. */
void console_session_end(struct console_session *session);
