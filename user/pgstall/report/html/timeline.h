/* SPDX-License-Identifier: MIT */
/* A recording's course in time, as a bounded number of points. */
#ifndef REPORT_HTML_TIMELINE_H
#define REPORT_HTML_TIMELINE_H

#include <jansson.h>

#include "pgstall/model/recording/reader.h"

/* `sum` is that of the same range. Returns a new reference, or NULL on failure. */
json_t *timeline_make(struct recording *recording, const struct interval *sum, struct error *error);

/* Rates and shares, null where they are not known. */
json_t *json_of_vitals(const struct vitals *vitals);

#endif
