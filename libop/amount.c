#include "libop/amount.h"

#include <opscope/base.h>

#define NR_UNITS 5
#define NR_SPELLINGS 5

struct op_measure {
	const char *what;
	unsigned int least;
	struct unit {
		double size;
		const char *spellings[NR_SPELLINGS];
	} units[NR_UNITS]; /* largest first */
};

const struct op_measure op_space = {
	"a size from 1M to 4095G, such as 500M or 2G",
	1024,
	{ { 1 << 30, { "T", "TB", "TiB" } },
	  { 1 << 20, { "G", "GB", "GiB" } },
	  { 1 << 10, { "M", "MB", "MiB" } },
	  { 1, { "K", "KB", "KiB" } },
	  { 1.0 / 1024, { "B", "" } } },
};

/* A bare number is refused: whoever writes 30 may mean days, and would lose them. */
const struct op_measure op_age = {
	"a time of 1s or more with its unit, such as 12h, 30d or 8w",
	1,
	{ { 7 * 86400, { "w", "week", "weeks" } },
	  { 86400, { "d", "day", "days" } },
	  { 3600, { "h", "hour", "hours" } },
	  { 60, { "min", "m", "minute", "minutes" } },
	  { 1, { "s", "sec", "second", "seconds" } } },
};

/* 0 if there is none. Case does not matter, except that a time in "M" may be meant as months. */
static double size_of_unit(const struct op_measure *measure, const char *name)
{
	if (measure == &op_age && strcmp(name, "M") == 0)
		return 0;
	for (const struct unit *unit = measure->units; unit < measure->units + NR_UNITS; unit++)
		for (size_t i = 0; i < NR_SPELLINGS && unit->spellings[i]; i++)
			if (strcasecmp(name, unit->spellings[i]) == 0)
				return unit->size;
	return 0;
}

int op_amount_parse(unsigned int *amount, const struct op_measure *measure, const char *text,
		    struct op_error *err)
{
	if (!*text || strcasecmp(text, "default") == 0) {
		*amount = 0;
		return 0;
	}
	if (strcasecmp(text, "none") == 0 || strcasecmp(text, "unlimited") == 0) {
		*amount = OP_NO_LIMIT;
		return 0;
	}

	char *end;
	const double number = strtod(text, &end);
	const double value = number * size_of_unit(measure, end + strspn(end, " "));

	if (end != text + strspn(text, "0123456789.") ||
	    !(value >= measure->least && value < OP_NO_LIMIT))
		return op_fail(err, EINVAL, "'%s' is neither %s, nor 'none'", text, measure->what);
	*amount = (unsigned int)value;
	return 0;
}

void op_amount_put(FILE *out, const struct op_measure *measure, unsigned int amount)
{
	const struct unit *unit = measure->units;

	if (!amount || amount == OP_NO_LIMIT) {
		fputs(amount ? "none" : "default", out);
		return;
	}
	while (amount % (unsigned int)unit->size)
		unit++;
	fprintf(out, "%u%s", amount / (unsigned int)unit->size, unit->spellings[0]);
}
