/* stage.h: new code uses walk.h. */
#pragma once

#include "pass/scan_step.h"
