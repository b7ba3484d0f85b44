/* SPDX-License-Identifier: MIT */
/* The terms that the model has in common with the BPF programs, for layers that load none. */
#ifndef MODEL_TERMS_H
#define MODEL_TERMS_H

#include "bpf/shared/content_locks.h"
#include "bpf/shared/histogram.h"
#include "bpf/shared/terms.h"

/* What reports and recordings call each value. */
extern const char *const wait_mode_names[MODE_COUNT];
extern const char *const holder_state_names[HOLDER_STATE_COUNT];
extern const char *const counter_names[COUNTER_COUNT];
extern const char *const loss_names[LOST_COUNT];

#endif
