#include "daemon/count_scale.h"

static uint64_t growth(uint64_t from, uint64_t to)
{
	return to > from ? to - from : 0;
}

static uint64_t sum(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

/* A second's cycles times a few seconds' nanoseconds is already beyond 64 bits. */
static uint64_t scale(uint64_t value, uint64_t times, uint64_t over)
{
	if (times == over)
		return value;

	long double scaled = (long double)value * (long double)times / (long double)over + 0.5L;

	return scaled < 0x1p64L ? (uint64_t)scaled : UINT64_MAX;
}

struct opd_reading opd_reading_advance(struct opd_reading *last, struct opd_reading now)
{
	const struct opd_reading since = {
		.value = growth(last->value, now.value),
		.enabled = growth(last->enabled, now.enabled),
		.running = growth(last->running, now.running),
	};

	last->value += since.value;
	last->enabled += since.enabled;
	last->running += since.running;
	return since;
}

void opd_reading_join(struct opd_reading *whole, struct opd_reading part)
{
	whole->value = sum(whole->value, part.value);
	whole->running = sum(whole->running, part.running);
	whole->enabled = OP_MAX(whole->enabled, part.enabled);
}

void opd_total_add(struct opd_total *total, struct opd_reading part)
{
	/* Kinds of core are read a moment apart, so their turns can add up to a little too much. */
	const uint64_t running = OP_MIN(part.running, part.enabled);

	total->enabled = sum(total->enabled, part.enabled);
	total->running = sum(total->running, running);
	if (part.enabled && !running)
		total->unseen = sum(total->unseen, part.enabled);
	else
		total->scaled = sum(total->scaled, scale(part.value, part.enabled, running));
}

bool opd_total_is_known(const struct opd_total *total)
{
	return total->running || !total->enabled;
}

uint64_t opd_total_count(const struct opd_total *total)
{
	const uint64_t seen = total->enabled - total->unseen;

	return seen ? scale(total->scaled, total->enabled, seen) : total->scaled;
}

unsigned int opd_total_share(const struct opd_total *total)
{
	return (unsigned int)scale(OPD_ALL_THE_TIME, total->running, total->enabled);
}
