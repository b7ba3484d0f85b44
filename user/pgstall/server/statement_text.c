// SPDX-License-Identifier: MIT
/* Splits SQL into tokens just far enough to tell its constants and comments from the rest. */
#include "pgstall/server/statement_text.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

struct normal_text {
	char *start, *end, *limit;
	char *constant_end; /* just after the last "?", or NULL */
};

static bool is_word_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || byte & 0x80;
}

static const char *word_skip(const char *at)
{
	while (is_word_byte(*at))
		at++;
	return at;
}

/* Each of these is given the start of a token, and returns its end: at the latest, the text's. */
static const char *quoted_skip(const char *at, bool escapes)
{
	char quote = *at++;

	for (; *at; at++) {
		if (at[1] && (*at == quote ? at[1] == quote : escapes && *at == '\\'))
			at++;
		else if (*at == quote)
			return at + 1;
	}
	return at;
}

/* Returns NULL if the "$" opens no string, as in "$1". */
static const char *dollar_quoted_skip(const char *at)
{
	size_t length = 1;
	const char *end;

	while (at[length] != '$' && is_word_byte(at[length]))
		length++;
	if (at[length++] != '$' || isdigit((unsigned char)at[1]))
		return NULL;
	end = memmem(at + length, strlen(at + length), at, length);
	return end ? end + length : at + strlen(at);
}

static const char *number_skip(const char *at)
{
	while (is_word_byte(*at) || *at == '.' ||
	       ((*at == '-' || *at == '+') && tolower((unsigned char)at[-1]) == 'e'))
		at++;
	return at;
}

/* Returns NULL if no comment starts here. */
static const char *comment_skip(const char *at)
{
	int depth = 0;

	if (!strncmp(at, "--", 2))
		return at + strcspn(at, "\r\n");
	if (strncmp(at, "/*", 2) != 0)
		return NULL;
	do {
		int step = !strncmp(at, "/*", 2) - !strncmp(at, "*/", 2);

		depth += step;
		at += step ? 2 : 1;
	} while (depth && *at);
	return at;
}

static bool starts_number(const char *at)
{
	return isdigit((unsigned char)at[*at == '.']);
}

/* After one of these a minus is a number's sign, which must not tell one run from another. */
static bool expects_operand(const struct normal_text *text)
{
	const char *last = text->end;

	while (last > text->start && last[-1] == ' ')
		last--;
	return last > text->start && strchr("(,[=<>+-*/%", last[-1]);
}

/* Returns NULL if no constant starts here. */
static const char *constant_skip(const struct normal_text *text, const char *at)
{
	if (*at == '\'')
		return quoted_skip(at, false);
	if (strchr("BbEeNnXx", *at) && at[1] == '\'')
		return quoted_skip(at + 1, tolower((unsigned char)*at) == 'e');
	if (*at == '$')
		return dollar_quoted_skip(at);
	if (*at == '-' && starts_number(at + 1) && expects_operand(text))
		return number_skip(at + 1);
	return starts_number(at) ? number_skip(at) : NULL;
}

static void append(struct normal_text *text, const char *bytes, size_t length)
{
	text->end = mempcpy(text->end, bytes, MIN(length, (size_t)(text->limit - text->end)));
}

/* Whether only what parts the items of a list, or the rows of VALUES, follows the last constant. */
static bool continues_list(const struct normal_text *text)
{
	bool has_comma = false;
	int depth = 0;

	for (const char *at = text->constant_end; at && at < text->end; at++) {
		if (!strchr(",() .", *at))
			return false;
		has_comma |= *at == ',';
		depth += (*at == '(') - (*at == ')');
	}
	return has_comma && !depth;
}

static void constant_append(struct normal_text *text)
{
	if (continues_list(text)) {
		text->end = text->constant_end;
		append(text, "...", 3);
	} else {
		append(text, "?", 1);
		text->constant_end = text->end;
	}
}

void statement_normalise(const char *raw, char *out, size_t size)
{
	struct normal_text text = { .start = out, .end = out, .limit = out + size - 1 };

	for (const char *at = raw, *next; *at && text.end < text.limit; at = next) {
		next = isspace((unsigned char)*at) ? at + 1 : comment_skip(at);
		if (next) {
			if (text.end > out && text.end[-1] != ' ')
				append(&text, " ", 1);
		} else if ((next = constant_skip(&text, at))) {
			constant_append(&text);
		} else {
			next = *at == '"' ? quoted_skip(at, false) : MAX(word_skip(at), at + 1);
			append(&text, at, next - at);
		}
	}
	while (text.end > out && strchr(" ;", text.end[-1]))
		text.end--;
	*text.end = '\0';
}

const char *statement_command(const char *text)
{
	static const char *const commands[] = {
		"ABORT",   "ALTER",	"ANALYZE", "autovacuum", "BEGIN",   "CALL",    "CHECKPOINT",
		"CLOSE",   "CLUSTER",	"COMMIT",  "COPY",	 "CREATE",  "DECLARE", "DELETE",
		"DISCARD", "DO",	"DROP",	   "END",	 "EXECUTE", "EXPLAIN", "FETCH",
		"GRANT",   "INSERT",	"LISTEN",  "LOCK",	 "MERGE",   "NOTIFY",  "PREPARE",
		"REFRESH", "REINDEX",	"RELEASE", "REPACK",	 "RESET",   "REVOKE",  "ROLLBACK",
		"SELECT",  "SAVEPOINT", "SET",	   "SHOW",	 "START",   "TABLE",   "TRUNCATE",
		"UPDATE",  "VACUUM",	"VALUES",  "WITH",
	};
	size_t length;

	text += strspn(text, "( ");
	length = word_skip(text) - text;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strlen(commands[i]) == length && !strncasecmp(text, commands[i], length))
			return commands[i];
	return "";
}
