// SPDX-License-Identifier: MIT
/* Follows build ids and debug links. Whoever owns the server may have written any of these files.
 */
#include "pgstall/server/symbols/debug_file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include "binary/elf_section.h"
#include "pgstall/server/procfs.h"

#define DEBUG_DIR "/usr/lib/debug"
#define MAX_BUILD_ID 64
#define MAX_CHECKSUMMED_BYTES (1LL << 30)

/* How a file refers to its debug file. */
struct identity {
	char build_id[2 * MAX_BUILD_ID + 1]; /* in hexadecimal, or empty */
	char link[NAME_MAX + 1];	     /* or empty */
	uint32_t checksum;		     /* of the file that `link` names */
};

/* libdw has calls for both sections, but they read them whatever size the file claims. */
static const Elf_Data *small_section(Elf *elf, const char *name)
{
	return section_bytes(section_named(elf, NULL, name), PATH_MAX);
}

static struct identity identify(Elf *elf)
{
	const size_t id_offset = sizeof(Elf64_Nhdr) + sizeof(ELF_NOTE_GNU);
	const Elf_Data *note = small_section(elf, ".note.gnu.build-id");
	const Elf_Data *link = small_section(elf, ".gnu_debuglink");
	struct identity identity = {};
	Elf64_Nhdr header;

	if (note && note->d_size > id_offset) {
		memcpy(&header, note->d_buf, sizeof(header));
		if (header.n_descsz > MAX_BUILD_ID || header.n_descsz > note->d_size - id_offset)
			header.n_descsz = 0;
		for (size_t i = 0; i < header.n_descsz; i++)
			sprintf(identity.build_id + 2 * i, "%02x",
				((const uint8_t *)note->d_buf)[id_offset + i]);
	}
	if (link && link->d_size > sizeof(identity.checksum)) {
		size_t room = link->d_size - sizeof(identity.checksum);

		snprintf(identity.link, sizeof(identity.link), "%.*s", (int)room,
			 (const char *)link->d_buf);
		memcpy(&identity.checksum, (const char *)link->d_buf + room,
		       sizeof(identity.checksum));
		if (strchr(identity.link, '/'))
			identity.link[0] = '\0';
	}
	return identity;
}

static bool has_checksum(int fd, uint32_t expected)
{
	uint8_t bytes[1 << 16];
	struct stat status;
	uLong sum = 0;
	ssize_t got;

	if (fstat(fd, &status) || status.st_size > MAX_CHECKSUMMED_BYTES)
		return false;
	for (off_t at = 0; at < status.st_size; at += got) {
		got = pread(fd, bytes, sizeof(bytes), at);
		if (got <= 0)
			return false;
		sum = crc32(sum, bytes, got);
	}
	return sum == expected;
}

/* image_open() will not do, since a debug file has segments without their contents. */
static Elf *open_elf(int fd)
{
	Elf64_Ehdr header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || !section_count_is_sane(&header))
		return NULL;
	return elf_begin(fd, ELF_C_READ, NULL);
}

static __attribute__((format(printf, 4, 5))) bool try_path(struct function_table *table,
							   const struct identity *wanted, int root,
							   const char *format, ...)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	struct function_table found = {};
	char path[PATH_MAX];
	va_list arguments;
	Elf *elf;
	int fd;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	fd = procfs_reopen_regular(syscall(SYS_openat2, root, path, &how, sizeof(how)));
	if (fd < 0)
		return false;
	elf = open_elf(fd);
	/* The symbols of another build would give names that look right and are not. */
	if (elf && (wanted->build_id[0] ? !strcmp(identify(elf).build_id, wanted->build_id)
					: has_checksum(fd, wanted->checksum)))
		function_table_load(&found, elf);
	elf_end(elf);
	close(fd);
	if (!found.complete) {
		function_table_free(&found);
		return false;
	}
	function_table_free(table);
	*table = found;
	return true;
}

bool debug_file_load(struct function_table *table, Elf *elf, const char *path, int root)
{
	struct identity wanted = identify(elf);
	int folder = strrchr(path, '/') ? strrchr(path, '/') - path : 0;
	const char *id = wanted.build_id, *link = wanted.link;

	if (id[0] &&
	    try_path(table, &wanted, root, DEBUG_DIR "/.build-id/%.2s/%s.debug", id, id + 2))
		return true;
	return link[0] && (try_path(table, &wanted, root, "%.*s/%s", folder, path, link) ||
			   try_path(table, &wanted, root, "%.*s/.debug/%s", folder, path, link) ||
			   try_path(table, &wanted, root, DEBUG_DIR "%.*s/%s", folder, path, link));
}
