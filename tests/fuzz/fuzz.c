// SPDX-License-Identifier: MIT
/* Puts an input in a file, and checks what a reader writes. */
#include "fuzz.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

static char folder[PATH_MAX - sizeof("/input")], path[PATH_MAX];

static void input_remove(void)
{
	unlink(path);
	rmdir(folder);
}

char *input_file(const uint8_t *data, size_t size)
{
	static int fd = -1;

	if (fd < 0) {
		snprintf(folder, sizeof(folder), "%s/fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
		assert(mkdtemp(folder));
		snprintf(path, sizeof(path), "%s/input", folder);
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
		atexit(input_remove);
	}
	assert(pwrite(fd, data, size, 0) == (ssize_t)size && !ftruncate(fd, (off_t)size));
	return path;
}

void check_clean(const char *text)
{
	size_t size = strlen(text) + 1;
	char *clean = xcalloc(1, size);

	text_clean(clean, size, text, size);
	if (strcmp(text, clean) != 0) {
		fprintf(stderr, "not clean: %s\n", clean);
		abort();
	}
	free(clean);
}

FILE *output_open(struct output *output)
{
	output->stream = open_memstream(&output->text, &output->size);
	assert(output->stream);
	return output->stream;
}

void output_check(struct output *output, bool json)
{
	assert(!fclose(output->stream) && strlen(output->text) == output->size);
	if (json) {
		json_t *value = json_loads(output->text, JSON_DECODE_INT_AS_REAL, NULL);

		assert(value);
		json_decref(value);
	}
	for (char *rest = output->text, *line; (line = strsep(&rest, "\r\n"));)
		check_clean(line);
	free(output->text);
}
