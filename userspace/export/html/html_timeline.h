// SPDX-License-Identifier: BSD-2-Clause
/* The page's timeline, critical paths and memory curves. */
#pragma once

#include "export/html/html_data.h"

/* Makes a whole block, since its packed size decides what is in it. Reads the capture again. */
MUST_CHECK struct error *html_pack_detail(const struct html_capture *capture, char **block);
