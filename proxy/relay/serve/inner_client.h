/* inner_client.h: a client inside the proxy, through which the console runs a person's commands.
 *
 * It is served over a socket pair exactly as an application is: it must sign in with AUTH, gets only its
 * user's rights, and counts towards every limit. */
#pragma once

#include "resp/writer.h"

struct inner_client;

/* `reply` is one whole frame, valid during the call. If the proxy has closed the client, it is an error. */
typedef void (*inner_reply)(void *context, struct slice reply);

/* `peer` and `local` describe the person, for CLIENT LIST and protected mode. NULL without descriptors. */
struct inner_client *inner_client_open(const char *peer, bool local);
/* Takes the words. `done` runs once, in order, and never before this returns. It may close the client. */
void inner_client_send(struct inner_client *client, struct words *command, inner_reply done, void *context);
/* Ends the client's long work. Commands that are unanswered get an error before this returns. */
void inner_client_close(struct inner_client *client);
