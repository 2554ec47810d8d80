#include "import_walk.h"

#include <opscope/text.h>

#define MAX_VALUE (4 << 20)

struct scan {
	unsigned int depth;
	bool in_string, is_escaped, is_done;
};

void import_walk_close(struct import_walk *walk)
{
	import_input_close(&walk->input);
	op_buf_free(&walk->value);
}

static bool is_space(int byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static int peek_token(struct import_walk *walk)
{
	int byte = EOF;

	while (!walk->is_broken && is_space(byte = import_input_peek(&walk->input)))
		walk->input.at++;
	walk->is_broken |= byte == EOF;
	return byte;
}

static bool accept(struct import_walk *walk, char token)
{
	return peek_token(walk) == token && import_input_next(&walk->input);
}

/* Goes as far towards the end of a value as the bytes at hand allow. */
static const char *scan_bytes(struct scan *state, const char *at, const char *end)
{
	struct scan scan = *state;

	while (at < end && !scan.is_done && scan.depth <= IMPORT_MAX_NESTING) {
		const char byte = *at++;

		if (scan.in_string) {
			scan.in_string = byte != '"' || scan.is_escaped;
			scan.is_escaped = byte == '\\' && !scan.is_escaped;
			scan.is_done = !scan.in_string && !scan.depth;
		} else if (byte == '"') {
			scan.in_string = true;
		} else if (byte == '{' || byte == '[') {
			scan.depth++;
		} else if (!scan.depth && (byte == ',' || byte == '}' || byte == ']')) {
			scan.is_done = true;
			at--;
		} else if (byte == '}' || byte == ']') {
			scan.is_done = !--scan.depth;
		}
	}
	*state = scan;
	return at;
}

static bool scan_value(struct import_walk *walk, bool keep)
{
	struct import_input *input = &walk->input;
	const int first = peek_token(walk);
	struct scan scan = { 0 };

	walk->is_broken |= first == ',' || first == '}' || first == ']';
	op_buf_clear(&walk->value);
	while (!walk->is_broken && !scan.is_done) {
		if (import_input_peek(input) == EOF) {
			walk->is_broken = true;
			break;
		}

		const char *start = input->at;

		input->at = scan_bytes(&scan, start, input->end);
		if (keep)
			op_put_bytes(&walk->value, start, (size_t)(input->at - start));
		if (scan.depth > IMPORT_MAX_NESTING)
			op_set_error(&input->failure, E2BIG,
				     "it nests over %d deep, as no trace does", IMPORT_MAX_NESTING);
		if (walk->value.size > MAX_VALUE)
			op_set_error(&input->failure, EFBIG,
				     "it has a record of over 4 MiB, as no trace does");
		walk->is_broken = input->failure.code;
	}
	op_put_bytes(&walk->value, "", 1);
	if (walk->value.failed)
		walk->is_broken = op_nomem(&input->failure);
	return !walk->is_broken;
}

bool import_walk_take(struct import_walk *walk)
{
	return scan_value(walk, true);
}

void import_walk_skip(struct import_walk *walk)
{
	scan_value(walk, false);
}

bool import_walk_enter(struct import_walk *walk, char bracket)
{
	if (accept(walk, bracket))
		return true;
	import_walk_skip(walk);
	return false;
}

static bool next_before(struct import_walk *walk, char bracket)
{
	accept(walk, ',');
	return !accept(walk, bracket) && !walk->is_broken;
}

bool import_walk_element(struct import_walk *walk)
{
	return next_before(walk, ']');
}

bool import_walk_member(struct import_walk *walk)
{
	if (!next_before(walk, '}'))
		return false;
	if (peek_token(walk) != '"' || !import_walk_take(walk) || !accept(walk, ':')) {
		walk->is_broken = true;
		return false;
	}
	walk->value.bytes[walk->value.size - 2] = '\0';
	if (!op_copy_text(walk->key, sizeof(walk->key), (const char *)walk->value.bytes + 1))
		walk->key[0] = '\0';
	return true;
}
