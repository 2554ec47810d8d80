#include "units.h"

#include <ctype.h>
#include <strings.h>

#include <opscope/base.h>

#define LIMIT 0x1p62
#define BLANKS " \t"

struct unit {
	const char *names; /* with '|' after each */
	double factor;
};

static const struct unit sizes[] = {
	{ "|b|byte|bytes|", 1 }, { "k|ki|kib|", 0x1p10 },
	{ "m|mi|mib|", 0x1p20 }, { "g|gi|gib|", 0x1p30 },
	{ "t|ti|tib|", 0x1p40 }, { "kb|", 1e3 },
	{ "mb|", 1e6 },		 { "gb|", 1e9 },
	{ "tb|", 1e12 },	 { NULL, 0 },
};

static const struct unit durations[] = {
	{ "ns|", 1 },
	{ "us|", 1e3 },
	{ "ms|msec|", 1e6 },
	{ "|s|sec|secs|second|seconds|", 1e9 },
	{ "m|min|mins|minute|minutes|", 60e9 },
	{ "h|hr|hour|hours|", 3600e9 },
	{ "d|day|days|", 86400e9 },
	{ NULL, 0 },
};

static double find_factor(const struct unit *units, const char *name, size_t size)
{
	for (; units->names; units++)
		for (const char *at = units->names; *at; at = strchr(at, '|') + 1)
			if (strncasecmp(at, name, size) == 0 && at[size] == '|')
				return units->factor;
	return 0;
}

/* By hand, since strtod() goes by the locale and takes "inf" and "0x1d". */
static bool take_number(const char **text, double *number)
{
	const char *at = *text;
	double divisor = 1;
	bool has_point = false, has_digit = false;

	for (*number = 0; isdigit((unsigned char)*at) || (*at == '.' && !has_point); at++) {
		if (*at == '.') {
			has_point = true;
			continue;
		}
		*number = *number * 10 + (*at - '0');
		divisor *= has_point ? 10 : 1;
		has_digit = true;
	}
	*number /= divisor;
	*text = at;
	return has_digit;
}

/* Adds one number with its unit to *@sum. Only a lone number may go without a unit. */
static bool take_term(const char **text, const struct unit *units, bool is_first, double *sum)
{
	const char *at = *text + strspn(*text, BLANKS);
	double number;
	size_t size = 0;

	if (!take_number(&at, &number))
		return false;
	at += strspn(at, BLANKS);
	while (isalpha((unsigned char)at[size]))
		size++;

	const double factor = find_factor(units, at, size);

	*text = at + size + strspn(at + size, BLANKS);
	*sum += number * factor;
	return factor > 0 && *sum < LIMIT && (size || (is_first && !**text));
}

bool mem_parse_size(const char *text, uint64_t *bytes)
{
	double sum = 0.5;

	if (!take_term(&text, sizes, true, &sum) || *text)
		return false;
	*bytes = (uint64_t)sum;
	return true;
}

bool mem_parse_duration(const char *text, uint64_t *ns)
{
	double sum = 0.5;

	for (bool is_first = true; is_first || *text; is_first = false)
		if (!take_term(&text, durations, is_first, &sum))
			return false;
	*ns = (uint64_t)sum;
	return true;
}
