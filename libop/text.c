#include <opscope/text.h>

#include <ctype.h>

#include <opscope/file.h>

bool op_ends_with(const char *text, const char *suffix)
{
	size_t size = strlen(text), suffix_size = strlen(suffix);

	return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

bool op_copy_text(char *to, size_t size, const char *from)
{
	size_t length = strnlen(from, size - 1);
	bool whole = !from[length];

	memmove(to, from, length);
	to[length] = '\0';
	return whole;
}

char *op_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return text;
}

bool op_parse_uint(const char *text, uint64_t *value)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;

	uint64_t parsed = strtoull(text, &end, 0);

	if (errno || *end)
		return false;
	*value = parsed;
	return true;
}

char *op_next_line(struct op_lines *lines)
{
	char *line = lines->rest;

	if (!lines->number && op_starts_with(line, "\xef\xbb\xbf"))
		line += 3;
	if (!*line)
		return NULL;

	char *end = line + strcspn(line, "\r\n");

	lines->rest = end + (op_starts_with(end, "\r\n") ? 2 : *end ? 1 : 0);
	lines->number++;
	*end = '\0';
	return line;
}

int op_read_text_file(int dirfd, const char *path, size_t limit, char **text, struct op_error *err)
{
	OP_AUTO_FREE char *content = NULL;
	ssize_t size = op_read_file(dirfd, path, limit, &content, err);

	if (size < 0)
		return (int)size;
	if (op_starts_with(content, "\xff\xfe") || op_starts_with(content, "\xfe\xff"))
		return op_fail(err, EILSEQ, "%s is in UTF-16; save it as UTF-8", path);
	if (strlen(content) != (size_t)size)
		return op_fail(err, EILSEQ, "%s holds NUL bytes; save it as UTF-8 text", path);
	*text = op_take(&content);
	return 0;
}

static int fold(char c)
{
	return c == '_' ? '-' : tolower((unsigned char)c);
}

/* Edits, a swap of neighbours counting as one, whatever the case. @b is under LONGEST. */
enum {
	LONGEST = 128
};
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows[3][LONGEST] = { 0 }, width = strlen(b), i;

	for (size_t j = 0; j <= width; j++)
		rows[0][j] = j;
	for (i = 1; a[i - 1]; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= width; j++) {
			row[j] = above[j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
			row[j] = OP_MIN(row[j], OP_MIN(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
			    fold(a[i - 2]) == fold(b[j - 1]))
				row[j] = OP_MIN(row[j], before[j - 2] + 1);
		}
	}
	return rows[(i - 1) % 3][width];
}

void op_nearest_offer(struct op_nearest *nearest, const char *candidate)
{
	size_t size = strlen(nearest->word), candidate_size = strlen(candidate);

	if (candidate_size >= LONGEST || size >= LONGEST)
		return;

	size_t distance = edit_distance(nearest->word, candidate);
	bool is_part = size >= 3 && strcasestr(candidate, nearest->word);

	if (!is_part && distance > OP_MAX(size, candidate_size) / 2)
		return;
	if (!nearest->best[0] || distance < nearest->distance) {
		op_copy_text(nearest->best, sizeof(nearest->best), candidate);
		nearest->distance = distance;
	}
}

size_t op_utf8_length(const char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;

	size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t code = bytes[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return 0;
	return length;
}

static bool is_control(const uint8_t *bytes)
{
	return bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

size_t op_put_printable(FILE *out, const char *text)
{
	const char *pending = text;
	size_t written = 0;

	while (*text) {
		size_t length = op_utf8_length(text);

		if (length && !is_control((const uint8_t *)text)) {
			text += length;
			written++;
			continue;
		}
		fwrite(pending, 1, (size_t)(text - pending), out);
		fprintf(out, "\\x%02x", (unsigned char)*text);
		pending = ++text;
		written += 4;
	}
	fwrite(pending, 1, (size_t)(text - pending), out);
	return written;
}

void op_put_xml(FILE *out, const char *text)
{
	while (*text) {
		const size_t length = op_utf8_length(text);

		/* XML cannot hold U+FFFE and U+FFFF, even as references. */
		if (!length || is_control((const uint8_t *)text) ||
		    op_starts_with(text, "\xef\xbf\xbe") || op_starts_with(text, "\xef\xbf\xbf")) {
			fprintf(out, "\\x%02x", (unsigned char)*text++);
		} else if (strchr("<>&\"", *text)) {
			fprintf(out, "&#%d;", *text++);
		} else {
			fwrite(text, 1, length, out);
			text += length;
		}
	}
}

const char *op_format_size(char text[OP_SIZE_TEXT], uint64_t bytes)
{
	static const char *const units[] = { "B", "kB", "MB", "GB", "TB", "PB", "EB" };
	double amount = (double)bytes;
	size_t unit = 0;

	while (amount >= 999.95) {
		amount /= 1000;
		unit++;
	}
	snprintf(text, OP_SIZE_TEXT, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
	return text;
}
