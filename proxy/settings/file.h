/* file.h: reading the settings file, and the files that hold passwords. */
#pragma once

#include "settings/draft.h"

/* On failure `error` names the file and the line. */
MUST_CHECK bool file_read_settings(const char *path, struct draft *draft, struct buffer *error);
/* The same for a file's text; `path` serves only the errors. */
MUST_CHECK bool file_parse_settings(const char *path, struct slice text, struct draft *draft,
                                    struct buffer *error);

/* Replaces `password` with the first line of the file that the setting `name` gives, if `path` is set. */
MUST_CHECK bool file_read_password(const char *name, const char *path, char **password, struct buffer *error);
