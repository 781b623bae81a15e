// SPDX-License-Identifier: BSD-2-Clause
/* The page's "detail" block: a capture's timeline, critical paths and memory curves. */
#pragma once

#include "export/html/html_data.h"

/*
 * Returns in `block` a new string from html_block. The block is encoded here because its compressed
 * size decides how many events it can hold. Reads the capture again.
 */
MUST_CHECK struct error *html_pack_detail(const struct html_capture *capture, char **block);
