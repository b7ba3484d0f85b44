/* SPDX-License-Identifier: MIT */
/* Names code addresses of a server's processes. For one thread at a time. */
#ifndef SERVER_SYMBOLS_SYMBOLS_H
#define SERVER_SYMBOLS_SYMBOLS_H

#include "pgstall/server/server.h"

#define FRAME_NAME_SIZE 128

#define UNKNOWN_CODE "[unknown]"

struct symbols;
struct symbol_file;

/* An address of a process, as one in a file. It is valid until symbols_close(). */
struct code_place {
	const struct symbol_file *file;
	const char *file_name;	   /* without its folder; raw */
	const struct image *image; /* NULL if the file cannot be read */
	uint64_t address;	   /* the link-time one or, without an image, the offset */
};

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

/* The two halves of that. Only with `may_read_maps` does it learn of what `pid` has loaded. */
bool symbols_locate(struct symbols *symbols, pid_t pid, uint64_t address, bool may_read_maps,
		    struct code_place *place);
void code_place_name(const struct code_place *place, char name[FRAME_NAME_SIZE]);

/* Reads the executable's symbols now, and not when the first name is asked for. */
void symbols_load_executable(struct symbols *symbols);

#endif
