/* binding.h: making the listening sockets for an address. A name may need several. */
#pragma once

#include "settings/address.h"

/* Takes a non-blocking socket that listens. `address` is numeric, and has the port that was really given. */
typedef void (*binding_done)(int fd, const struct address *address);

/* Calls `done` for each socket. False, after logging why, if the address cannot be bound. */
MUST_CHECK bool binding_open(const struct address *address, binding_done done);
/* Removes the files of this process's Unix sockets, except those that a successor has taken over. */
void binding_remove_files(void);
