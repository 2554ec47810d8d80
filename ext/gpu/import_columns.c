/* Columns by their titles, and numbers however a spreadsheet spells them. */
#include <ctype.h>

#include <opscope/text.h>

#include "import_reader.h"

#define MAX_DIGITS 64

bool import_title_is(const char *title, const char *plain)
{
	for (; *title; title++)
		if (isalnum((unsigned char)*title) && tolower((unsigned char)*title) != *plain++)
			return false;
	return !*plain;
}

enum import_field import_find_field(const char *title)
{
	static const char *const titles[IMPORT_NO_FIELD][6] = {
		[IMPORT_START] = { "starttimestamp", "beginns" },
		[IMPORT_END] = { "endtimestamp", "endns" },
		[IMPORT_QUEUED] = { "dispatchns" },
		[IMPORT_PID] = { "processid", "pid" },
		[IMPORT_TID] = { "threadid", "tid" },
		[IMPORT_CORRELATION] = { "correlationid" },
		[IMPORT_EXTERNAL] = { "externalid" },
		[IMPORT_DEVICE] = { "agentid", "destinationagentid", "gpuid", "devid" },
		[IMPORT_SOURCE] = { "sourceagentid" },
		[IMPORT_QUEUE] = { "queueid" },
		[IMPORT_BYTES] = { "bytes", "size", "allocationsize" },
		[IMPORT_ADDRESS] = { "loadbase" },
		[IMPORT_OBJECT] = { "codeobjectid" },
		[IMPORT_PRIVATE] = { "privatesegmentsize", "scratchsize", "scr" },
		[IMPORT_GROUP] = { "groupsegmentsize", "ldsblocksize", "lds" },
		[IMPORT_GRID] = { "gridsizex", "gridsize", "grd" },
		[IMPORT_GRID + 1] = { "gridsizey" },
		[IMPORT_GRID + 2] = { "gridsizez" },
		[IMPORT_WORKGROUP] = { "workgroupsizex", "workgroupsize", "wgr" },
		[IMPORT_WORKGROUP + 1] = { "workgroupsizey" },
		[IMPORT_WORKGROUP + 2] = { "workgroupsizez" },
		[IMPORT_DOMAIN] = { "kind", "domain" },
		[IMPORT_NAME] = { "kernelname", "function", "name" },
		[IMPORT_OPERATION] = { "operation", "direction" },
	};

	for (unsigned int field = 0; field < IMPORT_NO_FIELD; field++)
		for (const char *const *plain = titles[field]; *plain; plain++)
			if (import_title_is(title, *plain))
				return (enum import_field)field;
	return IMPORT_NO_FIELD;
}

/* The size of a mark that can only be there to group digits. */
static size_t grouping_size(const char *text)
{
	static const char *const marks[] = { " ",      "'",	 "\u00a0", "\u202f",
					     "\u2009", "\u2019", "\xa0",   "\x92" };

	for (size_t i = 0; i < OP_COUNT_OF(marks); i++)
		if (op_starts_with(text, marks[i]))
			return strlen(marks[i]);
	return 0;
}

struct numeral {
	char digits[MAX_DIGITS];
	int count;
	char mark;	  /* the last '.' or ',' */
	int before_mark;  /* digits */
	int nr_like_mark; /* in a row, ending with the last */
	bool has_other_marks;
	bool has_exponent;
	int exponent;
};

static bool scan_numeral(const char *text, struct numeral *numeral)
{
	for (size_t size; *text && *text != 'e' && *text != 'E'; text += size) {
		size = 1;
		if (isdigit((unsigned char)*text) && numeral->count < MAX_DIGITS) {
			numeral->digits[numeral->count++] = *text;
		} else if (*text == '.' || *text == ',') {
			numeral->has_other_marks |= numeral->mark && numeral->mark != *text;
			numeral->nr_like_mark =
				numeral->mark == *text ? numeral->nr_like_mark + 1 : 1;
			numeral->mark = *text;
			numeral->before_mark = numeral->count;
		} else if ((size = grouping_size(text))) {
			numeral->has_other_marks |= numeral->count > 0;
		} else {
			return false;
		}
	}
	if (*text) {
		char *end;
		const long exponent = strtol(text + 1, &end, 10);

		if (end == text + 1 || *end || exponent < -MAX_DIGITS || exponent > MAX_DIGITS)
			return false;
		numeral->has_exponent = true;
		numeral->exponent = (int)exponent;
	}
	return numeral->count > 0;
}

/* Only whole numbers are read, so 1.024 is grouped. Of 1.000, the row's timestamps have told. */
static bool has_fraction(const struct numeral *numeral, char decimal_mark)
{
	if (numeral->nr_like_mark != 1)
		return false;
	return numeral->mark == decimal_mark || numeral->has_exponent || numeral->has_other_marks ||
	       numeral->count - numeral->before_mark != 3 || numeral->before_mark > 3;
}

bool import_parse_number(const char *text, char *decimal_mark, uint64_t *value)
{
	struct numeral numeral = { 0 };

	if (op_starts_with(text, "0x"))
		return op_parse_uint(text, value);
	if (!scan_numeral(text + (*text == '+'), &numeral))
		return false;

	const bool is_decimal = has_fraction(&numeral, *decimal_mark);
	const int whole = (is_decimal ? numeral.before_mark : numeral.count) + numeral.exponent;

	if (numeral.mark && !is_decimal && numeral.count - numeral.before_mark != 3)
		return false;
	*value = 0;
	for (int i = 0; i < OP_MAX(whole, numeral.count); i++) {
		const int digit = i < numeral.count ? numeral.digits[i] - '0' : 0;

		if (i >= whole ? digit != 0
			       : __builtin_mul_overflow(*value, 10, value) ||
					 __builtin_add_overflow(*value, digit, value))
			return false;
	}
	if (is_decimal)
		*decimal_mark = numeral.mark;
	return true;
}
