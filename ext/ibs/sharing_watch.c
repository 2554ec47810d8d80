#include "sharing_watch.h"

#define WAYS 4
#define MAX_SCORE 15
/* One is data that was handed over for good. */
#define SUSPECT_TURNS 2
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

static uint64_t scatter(uint64_t key)
{
	key *= GOLDEN;
	return (key ^ key >> 32) * GOLDEN;
}

static bool revisit(struct ibs_watched *line, const struct ibs_watched *now, bool knows_cpu)
{
	if (line->score < MAX_SCORE)
		line->score++;
	if (line->turns == SUSPECT_TURNS)
		return true;
	/* Threads that follow each other on one CPU find the line in its cache. */
	if (line->thread != now->thread && (!knows_cpu || line->cpu != now->cpu)) {
		if (line->written || now->written)
			line->turns++;
		line->written = 0;
	}
	line->written |= now->written;
	line->thread = now->thread;
	line->cpu = now->cpu;
	return line->turns == SUSPECT_TURNS;
}

bool ibs_watch_access(struct ibs_watch *watch, uint64_t key, uint32_t thread, uint32_t cpu,
		      bool writes)
{
	const uint64_t hash = scatter(key);
	struct ibs_watched *set = &watch->lines[(hash >> 48) % (IBS_WATCHED_LINES / WAYS) * WAYS];
	const struct ibs_watched now = {
		.tag = (uint32_t)(hash >> 16) | 1,
		.thread = (uint16_t)(thread ^ thread >> 16),
		.cpu = (uint8_t)(cpu ^ cpu >> 8),
		.written = writes,
	};

	for (size_t way = 0; way < WAYS; way++) {
		if (set[way].tag == now.tag)
			return revisit(&set[way], &now, cpu != IBS_ANY_CPU);
		if (!set[way].tag) {
			set[way] = now;
			return false;
		}
	}

	/* At random, so that lines which come in a fixed order cannot keep each other out. */
	struct ibs_watched *victim = &set[(scatter(++watch->clock) >> 32) % WAYS];

	if (victim->score) {
		victim->score--;
	} else {
		watch->evicted += victim->turns == SUSPECT_TURNS;
		*victim = now;
	}
	return false;
}
