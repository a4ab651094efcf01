/* hide.h: leaving the proxy's keys out of replies that list or count keys.
 * The client's own command always runs first, so that Redis checks its rights and words its errors. */
#pragma once

#include "relay/request.h"

/* Appends an array of keys without the proxy's, and returns how many are left. */
size_t hide_among_keys(struct slice array, struct buffer *out);

void hide_edit_keys(struct request *request, struct slice reply);
void hide_edit_scan(struct request *request, struct slice reply);
void hide_start_dbsize(struct request *request);
void hide_edit_dbsize(struct request *request, struct slice reply);
void hide_start_randomkey(struct request *request);
void hide_edit_randomkey(struct request *request, struct slice reply);
void hide_edit_info(struct request *request, struct slice reply);
