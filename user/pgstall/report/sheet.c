// SPDX-License-Identifier: MIT
/* Gathers text in memory, and splits it into lines. */
#include "pgstall/report/sheet.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

FILE *sheet_open(struct sheet *sheet)
{
	*sheet = (struct sheet){ 0 };
	sheet->out = open_memstream(&sheet->text, &sheet->size);
	if (!sheet->out)
		out_of_memory();
	return sheet->out;
}

void sheet_split(struct sheet *sheet)
{
	char *rest;

	if (fclose(sheet->out))
		out_of_memory();
	rest = sheet->text + strspn(sheet->text, "\n");
	while (rest && *rest)
		*ARRAY_APPEND(sheet->lines, sheet->count) = strsep(&rest, "\n");
}

void sheet_free(struct sheet *sheet)
{
	free(sheet->lines);
	free(sheet->text);
}
