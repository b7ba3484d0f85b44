/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* How the probes on the hot functions are set up. */
#ifndef BPF_SHARED_HOT_H
#define BPF_SHARED_HOT_H

#include <linux/types.h>

/* For one backend of a window, which makes about a thousand calls in it. */
#define WINDOW_ROWS 512

struct hot_settings {
	__u32 rows;  /* of one epoch, before they fold */
	__u32 timed; /* returns are probed too; otherwise a call is counted at its entry */
};

#endif
