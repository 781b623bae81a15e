// SPDX-License-Identifier: BSD-2-Clause
/* Here, because the agent may include nothing from base/. */
#pragma once

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
