/* SPDX-License-Identifier: MIT */
/* The terms that the model has in common with the BPF programs, for layers that load none. */
#ifndef MODEL_TERMS_H
#define MODEL_TERMS_H

#include "bpf/shared/content_locks.h"
#include "bpf/shared/histogram.h"
#include "bpf/shared/terms.h"

#endif
