/* SPDX-License-Identifier: MIT */
/* PG_WAIT_LWLOCK and its like, wherever this version keeps them. */
#ifndef PG_ONCPU_WAIT_CLASSES_H
#define PG_ONCPU_WAIT_CLASSES_H

#if PG_VERSION_NUM >= 140000
#include "utils/wait_event.h"
#else
#include "pgstat.h"
#endif

#endif
