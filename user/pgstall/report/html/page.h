/* SPDX-License-Identifier: MIT */
/* A recording as one HTML page that needs nothing else. */
#ifndef REPORT_HTML_PAGE_H
#define REPORT_HTML_PAGE_H

#include <jansson.h>
#include <stdio.h>

#include "pgstall/model/recording/reader.h"

/* All that the page shows, as a new reference; NULL on failure. */
json_t *page_data(struct recording *recording, enum grouping by, struct error *error);

/* The caller checks the stream for errors. */
void page_write(FILE *out, const json_t *data);

#endif
