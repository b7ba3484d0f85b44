// SPDX-License-Identifier: MIT
/* Packs text in the format that a browser's DecompressionStream calls "deflate". */
#include "pgstall/report/html/pack.h"

#include <math.h>
#include <zlib.h>

#include "base/alloc.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/recording/format.h"

FILE *pack_open(struct pack *pack)
{
	pack->out = open_memstream(&pack->text, &pack->size);
	if (!pack->out)
		out_of_memory();
	return pack->out;
}

/* Frees `text`. */
static json_t *text_pack(char *text, size_t length)
{
	unsigned long size = compressBound(length);
	unsigned char *packed = xcalloc(1, size);
	json_t *string;

	if (compress(packed, &size, (const unsigned char *)text, length) != Z_OK)
		out_of_memory();
	free(text);
	text = base64_of(packed, size);
	string = json_checked(json_string_nocheck(text));
	free(text);
	free(packed);
	return string;
}

json_t *pack_close(struct pack *pack)
{
	if (fclose(pack->out))
		out_of_memory();
	return text_pack(pack->text, pack->size);
}

json_t *pack_json(const json_t *value)
{
	char *text = json_dumps(value, RECORDING_STYLE);

	if (!text)
		out_of_memory();
	return text_pack(text, strlen(text));
}

void pack_number(FILE *out, double value, const char *after)
{
	if (isfinite(value))
		fprintf(out, "%.4g%s", value, after);
	else
		fprintf(out, "null%s", after);
}

char *base64_of(const unsigned char *bytes, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	char *text = xcalloc(4, size / 3 + 2), *next = text;
	unsigned int bits = 0, count = 0;

	/* Browsers need no padding. */
	for (size_t i = 0; i < size; i++) {
		bits = (bits & 0xff) << 8 | bytes[i];
		for (count += 8; count >= 6; count -= 6)
			*next++ = digits[bits >> (count - 6) & 63];
	}
	if (count)
		*next = digits[bits << (6 - count) & 63];
	return text;
}
