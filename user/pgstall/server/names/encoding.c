// SPDX-License-Identifier: MIT
/* Converts names one by one, since the server fails a whole statement for one bad character. */
#include "pgstall/server/names/encoding.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/server/names/login.h"

#define MOST_GROWTH 4 /* bytes of UTF-8 for one byte of any server encoding */
#define STRAY_BYTE '\xff'

/* PostgreSQL's name, and then iconv's. */
static const char *const charsets[][2] = {
	{ "EUC_CN", "EUC-CN" },		{ "EUC_JIS_2004", "EUC-JISX0213" },
	{ "EUC_JP", "EUC-JP-MS" },	{ "EUC_KR", "EUC-KR" },
	{ "EUC_TW", "EUC-TW" },		{ "ISO_8859_5", "ISO-8859-5" },
	{ "ISO_8859_6", "ISO-8859-6" }, { "ISO_8859_7", "ISO-8859-7" },
	{ "ISO_8859_8", "ISO-8859-8" }, { "KOI8R", "KOI8-R" },
	{ "KOI8U", "KOI8-U" },		{ "LATIN1", "ISO-8859-1" },
	{ "LATIN2", "ISO-8859-2" },	{ "LATIN3", "ISO-8859-3" },
	{ "LATIN4", "ISO-8859-4" },	{ "LATIN5", "ISO-8859-9" },
	{ "LATIN6", "ISO-8859-10" },	{ "LATIN7", "ISO-8859-13" },
	{ "LATIN8", "ISO-8859-14" },	{ "LATIN9", "ISO-8859-15" },
	{ "LATIN10", "ISO-8859-16" },	{ "WIN866", "CP866" },
	{ "WIN874", "CP874" },		{ "WIN1250", "CP1250" },
	{ "WIN1251", "CP1251" },	{ "WIN1252", "CP1252" },
	{ "WIN1253", "CP1253" },	{ "WIN1254", "CP1254" },
	{ "WIN1255", "CP1255" },	{ "WIN1256", "CP1256" },
	{ "WIN1257", "CP1257" },	{ "WIN1258", "CP1258" },
};

static const char *charset_of(const char *encoding)
{
	for (size_t i = 0; i < ARRAY_SIZE(charsets); i++)
		if (!strcmp(encoding, charsets[i][0]))
			return charsets[i][1];
	return "UTF-8";
}

char *encoding_to_utf8(const char *text, const char *encoding)
{
	size_t left = strlen(text), room = MOST_GROWTH * left;
	char *result = xcalloc(room + 1, 1), *in = (char *)text, *out = result;
	iconv_t converter = iconv_open("UTF-8", charset_of(encoding));

	if ((intptr_t)converter == -1)
		return memcpy(result, text, left + 1);
	while (left) {
		bool stuck = iconv(converter, &in, &left, &out, &room) == (size_t)-1;
		size_t width;

		/* Some converters hold a letter back, in case an accent follows it. */
		iconv(converter, NULL, NULL, &out, &room);
		if (!stuck || !left || !room)
			break;
		/* In EUC the rest of a character would be taken for the start of the next. */
		width = strncmp(encoding, "EUC", 3)
				? 1
				: libpq.PQmblen(in, libpq.pg_char_to_encoding(encoding));
		width = MIN(width, left);
		in += width;
		left -= width;
		*out++ = STRAY_BYTE;
		room--;
	}
	iconv_close(converter);
	return result;
}

bool encoding_is_utf8(const char *text)
{
	char *converted = encoding_to_utf8(text, "UTF8");
	bool valid = !strchr(converted, STRAY_BYTE);

	free(converted);
	return valid;
}
