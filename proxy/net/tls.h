/* tls.h: certificates and TLS sessions, towards clients and towards Redis. */
#pragma once

#include "settings/settings.h"

#include <openssl/types.h>

/* Loads the certificates now and again on every reload. False if they are unusable, and `error` says why. */
MUST_CHECK bool tls_init(struct buffer *error);

/* Sessions for stream_open, set to accept and to connect. */
SSL *tls_for_client(void);
SSL *tls_for_upstream(const struct address *address);
