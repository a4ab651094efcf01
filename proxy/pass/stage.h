/* stage.h: new code uses walk.h. */
#pragma once

#include "pass/walk.h"