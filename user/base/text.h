/* SPDX-License-Identifier: MIT */
/* Makes untrusted strings safe to show. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>
#include <stddef.h>

/*
 * Copies at most `length` bytes of `from`, up to its first NUL, as valid UTF-8 that cannot steer a
 * terminal: every control character, direction override and stray byte becomes '?'. The result is
 * cut between characters to fit `size` and always ends in NUL. `to` may be `from`.
 */
void text_clean(char *to, size_t size, const char *from, size_t length);

/* Like vsnprintf, and then cleaned. */
void text_format(char *to, size_t size, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));

#endif
