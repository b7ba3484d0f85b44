// SPDX-License-Identifier: MIT
/* Makes untrusted strings safe to show, whatever the locale. */
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the UTF-8 character at `bytes`, or 0 if there is none. */
static size_t utf8_decode(const unsigned char *bytes, size_t length, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t width = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || width > length)
		return 0;
	*code &= 0x7fU >> width;
	for (size_t i = 1; i < width; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < smallest[width] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return width;
}

static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x200e || code == 0x200f ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

void text_clean(char *to, size_t size, const char *from, size_t length)
{
	size_t in = 0, out = 0;

	length = strnlen(from, length);
	while (in < length) {
		uint32_t code;
		size_t width = utf8_decode((const unsigned char *)from + in, length - in, &code);
		bool keep = width && !steers_terminal(code);

		if (out + (keep ? width : 1) >= size)
			break;
		memmove(to + out, keep ? from + in : "?", keep ? width : 1);
		out += keep ? width : 1;
		in += width ? width : 1;
	}
	to[out] = '\0';
}

void text_format(char *to, size_t size, const char *format, va_list args)
{
	vsnprintf(to, size, format, args);
	text_clean(to, size, to, size);
}
