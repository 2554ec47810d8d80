#include "daemon/record.h"

#include <sys/sysmacros.h>

/* Newer than the oldest headers that we build with. */
#define SAMPLE_BRANCH_COUNTERS (1U << 19)

#define ID_FIELDS                                                                      \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/* A record's body as 64-bit words. Once it has run out, it gives zeros. */
struct words {
	const uint64_t *at;
	size_t left;
	bool failed;
};

static size_t bits(uint64_t mask)
{
	size_t count = 0;

	for (; mask; mask &= mask - 1)
		count++;
	return count;
}

static struct words body_of(const struct perf_event_header *record)
{
	return (struct words){ (const uint64_t *)(const void *)record + 1,
			       record->size / sizeof(uint64_t) - 1, false };
}

/* Takes @count items of @width words each. */
static const uint64_t *take(struct words *words, uint64_t count, size_t width)
{
	const uint64_t *taken = words->at;

	if (count > words->left || count * width > words->left) {
		words->failed = true;
		words->left = 0;
		return NULL;
	}
	words->at += count * width;
	words->left -= count * width;
	return taken;
}

static uint64_t next(struct words *words)
{
	const uint64_t *word = take(words, 1, 1);

	return word ? *word : 0;
}

static uint64_t next_if(struct words *words, uint64_t present)
{
	return present ? next(words) : 0;
}

/* The two halves of a word, in the order that they have in memory. */
static void next_pair(struct words *words, uint32_t *first, uint32_t *second)
{
	uint64_t word = next(words);
	uint32_t halves[2];

	memcpy(halves, &word, sizeof(halves));
	*first = halves[0];
	if (second)
		*second = halves[1];
}

static void decode_ids(uint64_t type, struct words *words, struct opd_sample *sample)
{
	if (type & PERF_SAMPLE_ID)
		sample->id = next(words);
	next_if(words, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		next_pair(words, &sample->cpu, NULL);
}

static void skip_values(uint64_t format, struct words *words)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? next(words) : 1;

	take(words,
	     bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)), 1);
	take(words, count, 1 + bits(format & (PERF_FORMAT_ID | OPD_FORMAT_LOST)));
}

static void decode_raw(struct words *words, struct opd_sample *sample)
{
	const uint32_t *size = (const uint32_t *)(const void *)words->at;

	if (!take(words, 1, 1))
		return;
	sample->raw_size = *size;
	sample->raw = size + 1;
	/* Four of its bytes lie in the word that holds the size. */
	take(words, ((uint64_t)*size + 3) / sizeof(uint64_t), 1);
}

static void skip_branches(uint64_t type, struct words *words)
{
	uint64_t count = next(words);

	next_if(words, type & PERF_SAMPLE_BRANCH_HW_INDEX);
	take(words, count, type & SAMPLE_BRANCH_COUNTERS ? 4 : 3);
}

static void decode_stack(struct words *words, struct opd_sample *sample)
{
	uint64_t room = next(words);

	sample->stack = (const uint8_t *)take(words, room / sizeof(uint64_t), 1);

	uint64_t copied = next_if(words, room);

	sample->stack_size = OP_MIN(copied, room & ~UINT64_C(7));
}

static void decode_sample(const struct perf_event_attr *attr, struct words *words,
			  struct opd_sample *sample)
{
	const uint64_t type = attr->sample_type;

	sample->id = next_if(words, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = next_if(words, type & PERF_SAMPLE_IP);
	if (type & PERF_SAMPLE_TID)
		next_pair(words, &sample->pid, &sample->tid);
	sample->time = next_if(words, type & PERF_SAMPLE_TIME);
	sample->addr = next_if(words, type & PERF_SAMPLE_ADDR);
	decode_ids(type, words, sample);
	if (type & PERF_SAMPLE_PERIOD)
		sample->period = next(words);
	else
		sample->period = attr->freq ? 1 : attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		skip_values(attr->read_format, words);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		sample->chain_size = next(words);
		sample->chain = take(words, sample->chain_size, 1);
	}
	if (type & PERF_SAMPLE_RAW)
		decode_raw(words, sample);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(attr->branch_sample_type, words);
	sample->regs_abi = next_if(words, type & PERF_SAMPLE_REGS_USER);
	if (sample->regs_abi)
		sample->regs = take(words, bits(attr->sample_regs_user), 1);
	if (type & PERF_SAMPLE_STACK_USER)
		decode_stack(words, sample);
	sample->weight = next_if(words, type & PERF_SAMPLE_WEIGHT_TYPE);
	if (type & PERF_SAMPLE_WEIGHT_STRUCT)
		sample->weight = (uint32_t)sample->weight;
	sample->data_src = next_if(words, type & PERF_SAMPLE_DATA_SRC);
	next_if(words, type & PERF_SAMPLE_TRANSACTION);
	if (next_if(words, type & PERF_SAMPLE_REGS_INTR))
		take(words, bits(attr->sample_regs_intr), 1);
	sample->phys_addr = next_if(words, type & PERF_SAMPLE_PHYS_ADDR);
}

/* Other records end with the ids that a sample begins with. */
static void decode_trailer(uint64_t type, struct words *words, struct opd_sample *sample)
{
	take(words, words->left - bits(type & ID_FIELDS), 1);
	if (type & PERF_SAMPLE_TID)
		next_pair(words, &sample->pid, &sample->tid);
	sample->time = next_if(words, type & PERF_SAMPLE_TIME);
	decode_ids(type, words, sample);
	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->id = next(words);
}

bool opd_record_decode(const struct perf_event_attr *attr, const struct perf_event_header *record,
		       struct opd_sample *sample)
{
	struct words words = body_of(record);

	*sample = (struct opd_sample){ .cpu = OPD_NO_CPU };
	if (record->type == PERF_RECORD_SAMPLE)
		decode_sample(attr, &words, sample);
	else if (attr->sample_id_all)
		decode_trailer(attr->sample_type, &words, sample);
	return !words.failed;
}

uint64_t opd_record_time(const struct perf_event_attr *attr, const struct perf_event_header *record)
{
	const uint64_t type = attr->sample_type;
	const struct words words = body_of(record);
	size_t at;

	if (!(type & PERF_SAMPLE_TIME))
		return 0;
	if (record->type == PERF_RECORD_SAMPLE)
		at = bits(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
	else if (attr->sample_id_all)
		at = words.left - bits(type & ID_FIELDS & ~(uint64_t)PERF_SAMPLE_TID);
	else
		return 0;
	return at < words.left ? words.at[at] : 0;
}

const char *opd_record_text(const struct perf_event_header *record, size_t offset)
{
	const char *text = (const char *)record + offset;

	return offset < record->size && memchr(text, '\0', record->size - offset) ? text : NULL;
}

bool opd_record_mmap(const struct perf_event_header *record, struct opd_mmap *mmap)
{
	const bool has_file = record->type == PERF_RECORD_MMAP2;
	struct words words = body_of(record);
	uint32_t major, minor;

	*mmap = (struct opd_mmap){ .executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA) };
	next_pair(&words, &mmap->pid, &mmap->tid);
	mmap->start = next(&words);
	mmap->end = mmap->start + next(&words);
	mmap->offset = next(&words);
	if (has_file && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
		take(&words, 3, 1);
	} else if (has_file) {
		next_pair(&words, &major, &minor);
		mmap->file.device = makedev(major, minor);
		mmap->file.inode = next(&words);
		mmap->file.generation = next(&words);
	}
	next_if(&words, has_file); /* protection and flags */
	mmap->path =
		opd_record_text(record, (size_t)((const char *)words.at - (const char *)record));
	return !words.failed && mmap->path && mmap->start < mmap->end;
}
