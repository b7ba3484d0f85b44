/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* pgstall locates locks by oncpu's rules, so that it and the providers agree on who holds what. */
#ifndef BPF_SHARED_RULE_H
#define BPF_SHARED_RULE_H

#include "kmod/rule.h"

#endif
