/*
 * A perf map is text, with one function a line:
 *
 *	START SIZE NAME
 *
 * The numbers are in hex, with or without 0x. The name is the rest of the line. Lines have no
 * times, so each is dated as early as it can have been written: code is mostly dead long before its
 * place is used again, while new code is hot at once. Only the last line's time is known.
 */
#include "libimage/jit_reading.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* More than any name that is kept whole, and few enough that the window is seldom moved. */
#define MAX_LINE (OPIMG_JIT_MAX_NAME + 128)

struct line {
	const char *at, *end;
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static void skip_blanks(struct line *line)
{
	while (line->at < line->end && is_blank(*line->at))
		line->at++;
}

static bool skip_text(struct line *line, const char *text)
{
	const size_t size = strlen(text);
	const bool is_there =
		(size_t)(line->end - line->at) >= size && memcmp(line->at, text, size) == 0;

	line->at += is_there ? size : 0;
	return is_there;
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* Takes a number and the blanks after it, of which there must be one. */
static bool take_number(struct line *line, uint64_t *number)
{
	if (!skip_text(line, "0x"))
		skip_text(line, "0X");

	const char *first = line->at;

	for (*number = 0; line->at < line->end && hex_digit(*line->at) >= 0; line->at++) {
		if (*number >> 60)
			return false;
		*number = *number << 4 | (uint64_t)hex_digit(*line->at);
	}
	if (line->at == first || line->at == line->end || !is_blank(*line->at))
		return false;
	skip_blanks(line);
	return true;
}

static void add_line(struct opimg_jit_reading *reading, struct line line, bool is_last)
{
	struct opimg_jit_code code = { .since = is_last ? reading->written
							: reading->file->last_read };
	uint64_t size;

	skip_text(&line, BYTE_ORDER_MARK);
	skip_blanks(&line);
	if (line.at == line.end)
		return;
	if (!take_number(&line, &code.start) || !take_number(&line, &size)) {
		opimg_jit_complain(reading->file, "a line is not 'START SIZE NAME' in UTF-8");
		return;
	}
	while (line.at < line.end && is_blank(line.end[-1]))
		line.end--;
	opimg_jit_set_name(reading, &code, line.at, (size_t)(line.end - line.at));
	opimg_jit_add(reading, code, size);
}

void opimg_jit_read_map(struct opimg_jit_reading *reading)
{
	struct opimg_jit_file *file = reading->file;
	const char *bytes;
	size_t size;

	while ((bytes = opimg_jit_peek(reading, MAX_LINE, &size))) {
		size_t length = 0;

		while (length < size && bytes[length] != '\n' && bytes[length] != '\r')
			length++;

		const bool has_end = length < size;
		const uint64_t left = reading->size - file->position - length;

		if (!has_end && length < MAX_LINE && !reading->is_final)
			return;
		if (!file->is_in_long_line)
			add_line(reading, (struct line){ bytes, bytes + length },
				 left <= strlen("\r\n"));
		file->is_in_long_line = !has_end;
		file->position += length + has_end;
	}
}
