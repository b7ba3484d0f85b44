/* SPDX-License-Identifier: MIT */
/* Names code addresses of a server's processes. For one thread at a time. */
#ifndef SERVER_SYMBOLS_SYMBOLS_H
#define SERVER_SYMBOLS_SYMBOLS_H

#include "pgstall/server/server.h"

#define FRAME_NAME_SIZE 128

struct symbols;

/* Notes what the postmaster has mapped, and reads nothing yet. Both must outlive it. */
struct symbols *symbols_open(const struct cluster *cluster, const struct server *server);
void symbols_close(struct symbols *symbols);

/*
 * The function around `address`: its name, "postgres+0x4a1b0" by its start if no symbol covers it,
 * or "[unknown]". The text is cleaned and has no ';'. For a return address, pass one less.
 *
 * What the postmaster has mapped gets a name even after `pid` or the server has gone. A library
 * that `pid` loaded itself does only if it is asked about once while `pid` lives.
 */
void symbols_name(struct symbols *symbols, pid_t pid, uint64_t address, char name[FRAME_NAME_SIZE]);

#endif
