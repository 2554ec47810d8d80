/* Reading text that people wrote, and writing text that they will read. */
#ifndef OPSCOPE_TEXT_H
#define OPSCOPE_TEXT_H

#include <opscope/base.h>
#include <opscope/error.h>

#ifdef __cplusplus
extern "C" {
#endif

static inline bool op_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool op_ends_with(const char *text, const char *suffix);

/* Copies what fits, always ending with a NUL. False if it had to cut. */
bool op_copy_text(char *to, size_t size, const char *from);

/* Cuts white space from both ends, in place. */
char *op_trim(char *text);

/* A whole string as a number in C syntax, without a sign. */
bool op_parse_uint(const char *text, uint64_t *value);

/* Walks a text in place. Start with { .rest = text }. */
struct op_lines {
	char *rest;
	unsigned int number; /* of the line last returned */
};

/* The next line, without its LF, CRLF or CR, or a leading byte-order mark. NULL at the end. */
char *op_next_line(struct op_lines *lines);

/* Reads a file that a person may have edited, refusing UTF-16 and binary data by name. */
int op_read_text_file(int dirfd, const char *path, size_t limit, char **text, struct op_error *err);

/* Finds what a mistyped word was meant to be. Start with { .word = word }. */
struct op_nearest {
	const char *word;
	char best[128]; /* "" until something is near enough */
	size_t distance;
};

void op_nearest_offer(struct op_nearest *nearest, const char *candidate);

/* The length of the valid UTF-8 character at @text, or 0. */
size_t op_utf8_length(const char *text);

/* Writes a name that anyone may have chosen, with controls and stray bytes as \xNN. Gives the
 * number of characters written. */
size_t op_put_printable(FILE *out, const char *text);

/* Likewise, as the value of an XML attribute or as character data. */
void op_put_xml(FILE *out, const char *text);

/* "812 B", "45.1 kB", "3.2 MB". Returns @text. */
#define OP_SIZE_TEXT 16
const char *op_format_size(char text[OP_SIZE_TEXT], uint64_t bytes);

#ifdef __cplusplus
}
#endif

#endif
