/* environment.h: settings from variables such as LCNPROXY_SWEEP_INTERVAL. */
#pragma once

#include "settings/draft.h"

/* On failure `error` names the variable. One that all but spells a setting is a failure too. */
MUST_CHECK bool environment_apply(struct draft *draft, struct buffer *error);
