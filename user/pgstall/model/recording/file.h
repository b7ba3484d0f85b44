/* SPDX-License-Identifier: MIT */
/* Creates output files without harming what is there, since the recorder is root. */
#ifndef MODEL_RECORDING_FILE_H
#define MODEL_RECORDING_FILE_H

#include "base/error.h"

/*
 * Fails if file_create() would refuse, so that the user hears of it before any slow work. It also
 * claims the privileges that creating the file needs.
 */
int file_check(const char *path, bool replace, struct error *error);

/* A new file that only its owner can read, never one behind a symbolic link. -1 on failure. */
int file_create(const char *path, bool replace, struct error *error);

#endif
