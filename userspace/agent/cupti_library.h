// SPDX-License-Identifier: BSD-2-Clause
/* Finds the libcupti that suits this process, and its functions. */
#pragma once

#include <stdbool.h>

#include "agent/cupti_abi.h"

#define CUPTI_NOTE_BYTES 2048

/* `note` gets the library's path, or else why there is none and what to do about it. */
bool cupti_load(struct cupti *cupti, char note[CUPTI_NOTE_BYTES]);
