#pragma once

#include "stamp/memory.h"
