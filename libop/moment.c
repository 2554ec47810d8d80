#include "libop/moment.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include <opscope/text.h>

#define MINUTE INT64_C(60)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define LAST_SECOND ((int64_t)(INT64_MAX / OP_SEC) - 1) /* in the year 2262 */
#define FORMS "write 10m, '2 hours ago', 03:10, yesterday, 2024-05-17T03:10, or @SECONDS"

/* Largest first. A name is also good with an "s" after it. */
static const struct unit {
	const char *symbol, *names[2];
	uint64_t length;
} units[] = {
	{ "w", { "week", "wk" }, 7 * (DAY * OP_SEC) },
	{ "d", { "day", "day" }, (DAY * OP_SEC) },
	{ "h", { "hour", "hr" }, (HOUR * OP_SEC) },
	{ "m", { "minute", "min" }, (MINUTE * OP_SEC) },
	{ "s", { "second", "sec" }, OP_SEC },
	{ "ms", { "millisecond", "msec" }, OP_MSEC },
};

static const char *const weekdays[] = { "sunday",   "monday", "tuesday",  "wednesday",
					"thursday", "friday", "saturday", NULL };
static const char *const months[] = { "january",  "february", "march",	"april",     "may",
				      "june",	  "july",     "august", "september", "october",
				      "november", "december", NULL };

/* What a calendar and a clock on the wall would show. */
struct reading {
	struct tm tm;
	uint64_t fraction;
	bool has_day, has_time, has_zone, lacks_year;
	int64_t zone;
};

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static void skip_spaces(const char **at)
{
	*at += strspn(*at, " \t");
}

static bool take_char(const char **at, const char *choices)
{
	const bool found = **at && strchr(choices, **at);

	*at += found;
	return found;
}

static bool take_word(const char **at, const char *word, bool may_be_plural)
{
	if (strncasecmp(*at, word, strlen(word)) != 0)
		return false;

	const char *end = *at + strlen(word);

	if (may_be_plural)
		take_char(&end, "sS");
	if (isalpha((unsigned char)*end))
		return false;
	*at = end;
	skip_spaces(at);
	return true;
}

/* The index of a name that is there whole or as three letters, or -1. */
static int take_name(const char **at, const char *const *names)
{
	for (int i = 0; names[i]; i++) {
		const char brief[] = { names[i][0], names[i][1], names[i][2], '\0' };

		if (take_word(at, names[i], false) || take_word(at, brief, false))
			return i;
	}
	return -1;
}

static void skip_comma(const char **at)
{
	take_char(at, ",");
	skip_spaces(at);
}

static bool take_digits(const char **at, int fewest, int most, int *number)
{
	int count = 0;

	for (*number = 0; count < most && is_digit(**at); count++)
		*number = *number * 10 + *(*at)++ - '0';
	return count >= fewest;
}

/* In billionths. */
static uint64_t take_fraction(const char **at)
{
	uint64_t fraction = 0;

	if ((**at != '.' && **at != ',') || !is_digit((*at)[1]))
		return 0;
	++*at;
	for (uint64_t place = OP_SEC / 10; is_digit(**at); place /= 10)
		fraction += place * (uint64_t)(*(*at)++ - '0');
	return fraction;
}

/* One that is too large becomes UINT64_MAX. */
static bool take_number(const char **at, uint64_t *whole, uint64_t *fraction)
{
	char *end;

	if (!is_digit(**at))
		return false;
	*whole = strtoull(*at, &end, 10);
	*at = end;
	*fraction = take_fraction(at);
	skip_spaces(at);
	return true;
}

static const struct unit *take_unit(const char **at)
{
	/* Elsewhere this is a month. */
	if (**at == 'M' && !isalpha((unsigned char)(*at)[1]))
		return NULL;
	for (const struct unit *unit = units; unit < units + OP_COUNT_OF(units); unit++)
		if (take_word(at, unit->symbol, false) || take_word(at, unit->names[0], true) ||
		    take_word(at, unit->names[1], true))
			return unit;
	return NULL;
}

static bool take_length(const char **at, uint64_t *length)
{
	*length = 0;
	do {
		uint64_t whole = 1, fraction = 0;

		if (!take_word(at, "a", false) && !take_word(at, "an", false) &&
		    !take_number(at, &whole, &fraction))
			return false;

		const struct unit *unit = take_unit(at);

		if (!unit || whole >= (INT64_MAX - *length) / unit->length)
			return false;
		*length += whole * unit->length + unit->length / OP_MSEC * fraction / 1000;
	} while (is_digit(**at));
	return true;
}

bool op_parse_length(const char *text, uint64_t *length)
{
	skip_spaces(&text);
	return take_length(&text, length) && !*text;
}

long op_zone_offset(time_t time)
{
	struct tm tm;

	return localtime_r(&time, &tm) ? tm.tm_gmtoff : 0;
}

static void set_day(struct reading *reading, uint64_t now, int days_back)
{
	const time_t second = (time_t)(now / OP_SEC);
	const time_t shown = second + op_zone_offset(second) - days_back * DAY;
	struct tm day;

	gmtime_r(&shown, &day);
	reading->tm.tm_year = day.tm_year;
	reading->tm.tm_mon = day.tm_mon;
	reading->tm.tm_mday = day.tm_mday;
	reading->tm.tm_wday = day.tm_wday;
}

static bool take_year(const char **text, struct reading *reading)
{
	const char *at = *text;
	int year;

	if (!take_digits(&at, 4, 4, &year) || is_digit(*at))
		return false;
	reading->tm.tm_year = year - 1900;
	*text = at;
	skip_comma(text);
	return true;
}

/* "May 17" or "17 May", with or without a year. */
static bool take_named_date(const char **text, struct reading *reading)
{
	const char *at = *text;
	int month = take_name(&at, months), day;

	if (!take_digits(&at, 1, 2, &day) || is_digit(*at) || *at == ':')
		return false;
	skip_spaces(&at);
	if (month < 0 && (month = take_name(&at, months)) < 0)
		return false;
	skip_comma(&at);
	reading->tm.tm_mon = month;
	reading->tm.tm_mday = day;
	reading->lacks_year = !take_year(&at, reading);
	*text = at;
	return true;
}

/* The last year in which the date has come. */
static void choose_year(struct reading *reading, uint64_t now)
{
	struct reading today;

	set_day(&today, now, 0);
	reading->tm.tm_year = today.tm.tm_year -
			      ((OP_COMPARE(reading->tm.tm_mon, today.tm.tm_mon)
					?: OP_COMPARE(reading->tm.tm_mday, today.tm.tm_mday)) > 0);
}

static bool take_iso_date(const char **text, struct tm *tm)
{
	const char *at = *text;

	if (!take_digits(&at, 4, 4, &tm->tm_year))
		return false;

	const bool has_dashes = take_char(&at, "-");

	if (!take_digits(&at, has_dashes ? 1 : 2, 2, &tm->tm_mon) ||
	    take_char(&at, "-") != has_dashes ||
	    !take_digits(&at, has_dashes ? 1 : 2, 2, &tm->tm_mday) || is_digit(*at))
		return false;
	tm->tm_year -= 1900;
	tm->tm_mon--;
	*text = at;
	skip_spaces(text);
	return true;
}

static bool take_day(const char **text, uint64_t now, struct reading *reading)
{
	const bool is_yesterday = take_word(text, "yesterday", false);

	if (is_yesterday || take_word(text, "today", false)) {
		set_day(reading, now, is_yesterday);
		return true;
	}

	const int weekday = take_name(text, weekdays);

	if (weekday >= 0)
		skip_comma(text);
	if (take_named_date(text, reading) || take_iso_date(text, &reading->tm))
		return true;
	if (weekday < 0)
		return false;
	set_day(reading, now, 0);
	set_day(reading, now, (reading->tm.tm_wday - weekday + 7) % 7);
	return true;
}

static bool take_half_day(const char **text, int *hour)
{
	const char *at = *text;

	skip_spaces(&at);

	const bool is_pm = take_word(&at, "pm", false);

	if (*hour < 1 || *hour > 12 || (!is_pm && !take_word(&at, "am", false)))
		return false;
	*hour = *hour % 12 + 12 * is_pm;
	*text = at;
	return true;
}

/* ISO 8601 lets the colons go, or all but the hour, after a T. */
static bool take_time(const char **text, struct reading *reading)
{
	const char *at = *text;
	const bool is_marked = reading->has_day && take_char(&at, "Tt");
	struct tm *tm = &reading->tm;

	if (!take_digits(&at, 1, 2, &tm->tm_hour))
		return false;
	if (*at != ':' && !is_marked) {
		if (!take_half_day(&at, &tm->tm_hour))
			return false;
		*text = at;
		return true;
	}
	if ((take_char(&at, ":") || is_digit(*at)) && !take_digits(&at, 2, 2, &tm->tm_min))
		return false;
	if (take_char(&at, ":") || (is_marked && is_digit(*at))) {
		if (!take_digits(&at, 2, 2, &tm->tm_sec))
			return false;
		reading->fraction = take_fraction(&at);
	}
	take_half_day(&at, &tm->tm_hour);
	*text = at;
	skip_spaces(text);
	return true;
}

/* Only the names of this zone, as others are ambiguous. Some month has each. */
static bool take_local_zone(const char **text, uint64_t now, struct reading *reading)
{
	for (int64_t days_back = 0; days_back < 366; days_back += 30) {
		const time_t second = (time_t)(now / OP_SEC) - days_back * DAY;
		struct tm tm;

		if (localtime_r(&second, &tm) && isalpha((unsigned char)*tm.tm_zone) &&
		    take_word(text, tm.tm_zone, false)) {
			reading->zone = tm.tm_gmtoff;
			return true;
		}
	}
	return false;
}

static bool take_zone(const char **text, uint64_t now, struct reading *reading)
{
	const char *at = *text;
	int hours, minutes = 0;

	if (take_word(text, "Z", false) || take_word(text, "UTC", false) ||
	    take_word(text, "GMT", false) || take_local_zone(text, now, reading))
		return true;
	if (!take_char(&at, "+-") || !take_digits(&at, 2, 2, &hours) || hours > 23)
		return false;
	if ((take_char(&at, ":") || is_digit(*at)) &&
	    (!take_digits(&at, 2, 2, &minutes) || minutes > 59))
		return false;
	reading->zone = (**text == '-' ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
	*text = at;
	skip_spaces(text);
	return true;
}

static bool is_possible(const struct reading *reading)
{
	const struct tm *tm = &reading->tm;
	struct tm day = { .tm_year = tm->tm_year, .tm_mon = tm->tm_mon, .tm_mday = tm->tm_mday };
	const bool is_day_end = tm->tm_hour == 24 && !tm->tm_min && !tm->tm_sec;

	timegm(&day);
	return (!reading->has_day || (day.tm_mon == tm->tm_mon && day.tm_mday == tm->tm_mday)) &&
	       (tm->tm_hour < 24 || is_day_end) && tm->tm_min < 60 && tm->tm_sec <= 60;
}

/* The seconds at which clocks showed @reading, in order: none, one or two. */
static size_t find_seconds(const struct reading *reading, time_t seconds[2])
{
	struct tm tm = reading->tm;
	const time_t shown = timegm(&tm);
	const long offsets[] = { op_zone_offset(shown - DAY), op_zone_offset(shown + DAY) };
	size_t count = 0;

	if (reading->has_zone) {
		seconds[0] = shown - reading->zone;
		return 1;
	}
	for (size_t i = 0; i < (offsets[0] == offsets[1] ? 1U : 2U); i++)
		if (op_zone_offset(shown - offsets[i]) == offsets[i])
			seconds[count++] = shown - offsets[i];
	if (reading->has_time)
		return count;
	/* A day begins once, even where the clocks skip or repeat its midnight. */
	if (!count)
		seconds[0] = shown - offsets[0];
	return 1;
}

/* It starts from tomorrow, which in another zone may have begun. */
static size_t find_last_seconds(struct reading *reading, uint64_t now, time_t seconds[2])
{
	size_t count = 0;

	for (int days_back = -1; !count && days_back <= 3; days_back++) {
		set_day(reading, now, days_back);
		count = find_seconds(reading, seconds);
		while (count && seconds[count - 1] > (time_t)(now / OP_SEC))
			count--;
	}
	return count;
}

static int parse_reading(const char *text, uint64_t now, enum op_repeat repeat, uint64_t *moment,
			 struct op_error *err)
{
	struct reading reading = { 0 };
	const char *at = text;
	time_t seconds[2];

	reading.has_day = take_day(&at, now, &reading);
	reading.has_time = take_time(&at, &reading);
	reading.has_zone = take_zone(&at, now, &reading);
	if (reading.lacks_year && !take_year(&at, &reading))
		choose_year(&reading, now);
	if (*at || (!reading.has_day && !reading.has_time))
		return op_fail(err, EINVAL, "'%.64s' is not a time; " FORMS, text);
	if (!is_possible(&reading))
		return op_fail(
			err, EINVAL,
			"there is no '%s'; dates are YEAR-MONTH-DAY, and times go to 23:59:59",
			text);

	const size_t count = reading.has_day ? find_seconds(&reading, seconds)
					     : find_last_seconds(&reading, now, seconds);

	if (!count)
		return op_fail(err, EINVAL,
			       "the clocks went forward over '%s'; name a time before or after, or "
			       "add a zone such as +01:00",
			       text);

	const time_t second = seconds[repeat == OP_LATER ? count - 1 : 0];

	if (second < -DAY || second > LAST_SECOND)
		return op_fail(err, ERANGE, "'%s' is out of range; name a year from 1970 to 2261",
			       text);
	*moment = second < 0 ? 0 : (uint64_t)second * OP_SEC + reading.fraction;
	return 0;
}

static int parse_epoch(const char *text, uint64_t *moment, struct op_error *err)
{
	const char *at = text + 1;
	uint64_t second, fraction;

	if (!take_number(&at, &second, &fraction) || *at || second > LAST_SECOND)
		return op_fail(err, EINVAL,
			       "'%.64s' is not a time; @ takes seconds since 1970, as 'date +%%s' "
			       "prints them",
			       text);
	*moment = second * OP_SEC + fraction;
	return 0;
}

static bool parse_ago(const char *at, uint64_t *length)
{
	const bool is_now = take_word(&at, "now", false);

	*length = 0;
	if (is_now && !*at)
		return true;
	if (take_char(&at, "-"))
		skip_spaces(&at);
	else if (is_now)
		return false;
	if (!take_length(&at, length))
		return false;
	take_word(&at, "ago", false);
	return !*at;
}

int op_parse_moment(const char *text, uint64_t now, enum op_repeat repeat, uint64_t *moment,
		    struct op_error *err)
{
	uint64_t length;

	tzset();
	skip_spaces(&text);
	if (*text == '@')
		return parse_epoch(text, moment, err);
	if (!parse_ago(text, &length))
		return parse_reading(text, now, repeat, moment, err);
	*moment = now - OP_MIN(now, length);
	return 0;
}

const char *op_format_moment(char text[OP_MOMENT_TEXT], uint64_t moment)
{
	const time_t second = (time_t)(moment / OP_SEC);
	struct tm tm = { 0 };

	localtime_r(&second, &tm);
	strftime(text, OP_MOMENT_TEXT, "%F %T %z", &tm);
	return text;
}

const char *op_format_iso_moment(char text[OP_MOMENT_TEXT], uint64_t moment)
{
	const time_t second = (time_t)(moment / OP_SEC);
	struct tm tm = { 0 };

	localtime_r(&second, &tm);

	const size_t size = strftime(text, OP_MOMENT_TEXT, "%FT%T", &tm);
	const int minutes = (int)(labs(tm.tm_gmtoff) / MINUTE);

	snprintf(text + size, OP_MOMENT_TEXT - size, ".%03d%c%02d:%02d",
		 (int)(moment % OP_SEC / OP_MSEC), tm.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
		 minutes % 60);
	return text;
}

const char *op_format_length(char text[OP_MOMENT_TEXT], uint64_t length)
{
	const struct unit *unit = &units[1]; /* days are plainer than weeks */

	while (unit->length > OP_MAX(length, OP_MSEC))
		unit++;
	if (unit->length <= OP_SEC) {
		snprintf(text, OP_MOMENT_TEXT, "%.3g%s", (double)length / (double)unit->length,
			 unit->symbol);
		return text;
	}

	const uint64_t rest = length % unit->length / unit[1].length;

	if (rest)
		snprintf(text, OP_MOMENT_TEXT, "%" PRIu64 "%s%" PRIu64 "%s", length / unit->length,
			 unit->symbol, rest, unit[1].symbol);
	else
		snprintf(text, OP_MOMENT_TEXT, "%" PRIu64 "%s", length / unit->length,
			 unit->symbol);
	return text;
}

const char *op_format_duration(char text[OP_MOMENT_TEXT], double ns)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	for (; fabs(ns) >= 999.5 && unit + 1 < OP_COUNT_OF(names); unit++)
		ns /= 1000;

	const int decimals = (fabs(ns) < 99.95) + (fabs(ns) < 9.995);

	snprintf(text, OP_MOMENT_TEXT, "%.*f %s", unit ? decimals : 0, ns, names[unit]);
	return text;
}
