#include "daemon/record.h"

#include <byteswap.h>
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
	bool swaps; /* words are put in our byte order as they are taken */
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
			       record->size / sizeof(uint64_t) - 1, false, false };
}

/* Takes @count items of @width words each, as they are. */
static const uint64_t *take_bytes(struct words *words, uint64_t count, size_t width)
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

static const uint64_t *take(struct words *words, uint64_t count, size_t width)
{
	uint64_t *taken = (uint64_t *)take_bytes(words, count, width);

	for (size_t i = 0; words->swaps && taken && i < count * width; i++)
		taken[i] = bswap_64(taken[i]);
	return taken;
}

/* A word that is really two 32-bit numbers. */
static const void *take_halves(struct words *words, size_t nr_numbers)
{
	void *taken = (void *)take_bytes(words, 1, 1);
	uint32_t halves[2];

	if (taken && words->swaps) {
		memcpy(halves, taken, sizeof(halves));
		for (size_t i = 0; i < nr_numbers; i++)
			halves[i] = bswap_32(halves[i]);
		memcpy(taken, halves, sizeof(halves));
	}
	return taken;
}

static inline uint64_t next(struct words *words)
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
	const void *word = take_halves(words, 2);
	uint32_t halves[2] = { 0 };

	if (word)
		memcpy(halves, word, sizeof(halves));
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

static size_t nr_times(uint64_t format)
{
	return bits(format & OPD_FORMAT_TIMES);
}

static size_t value_width(uint64_t format)
{
	return 1 + bits(format & (PERF_FORMAT_ID | OPD_FORMAT_LOST));
}

/* A group's times come before its values, and a lone counter's between its count and its id. */
static void decode_values(uint64_t format, struct words *words, struct opd_sample *sample)
{
	const bool is_group = format & PERF_FORMAT_GROUP;

	sample->nr_values = is_group ? next(words) : 1;
	take(words, is_group ? nr_times(format) : 0, 1);
	sample->values = take(words, sample->nr_values,
			      value_width(format) + (is_group ? 0 : nr_times(format)));
}

struct opd_counter_value opd_sample_value(const struct perf_event_attr *attr,
					  const struct opd_sample *sample, size_t index)
{
	const uint64_t format = attr->read_format;
	const uint64_t *at = sample->values + index * value_width(format);
	const size_t id_at = format & PERF_FORMAT_GROUP ? 1 : 1 + nr_times(format);

	return (struct opd_counter_value){ at[0], format & PERF_FORMAT_ID ? at[id_at] : 0 };
}

static void decode_raw(struct words *words, struct opd_sample *sample)
{
	const char *first = take_halves(words, 1);

	if (!first)
		return;
	memcpy(&sample->raw_size, first, sizeof(sample->raw_size));
	sample->raw = first + sizeof(sample->raw_size);
	/* Four of its bytes lie in the word that holds the size. */
	take_bytes(words, ((uint64_t)sample->raw_size + 3) / sizeof(uint64_t), 1);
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

	sample->stack = (const uint8_t *)take_bytes(words, room / sizeof(uint64_t), 1);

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
		decode_values(attr->read_format, words, sample);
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
	sample->cgroup = next_if(words, type & PERF_SAMPLE_CGROUP);
}

/* Other records end with the ids that a sample begins with. */
static void decode_trailer(uint64_t type, struct words *words, struct opd_sample *sample)
{
	take_bytes(words, words->left - bits(type & ID_FIELDS), 1);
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

/* The words that begin each type: 'q' is one number, 'p' two, 'k' a 32-bit and two 16-bit ones. */
static const char *lead_of(const struct perf_event_header *record)
{
	static const char *const leads[] = {
		[PERF_RECORD_MMAP] = "pqqq",	  [PERF_RECORD_LOST] = "qq",
		[PERF_RECORD_COMM] = "p",	  [PERF_RECORD_EXIT] = "ppq",
		[PERF_RECORD_THROTTLE] = "qqq",	  [PERF_RECORD_UNTHROTTLE] = "qqq",
		[PERF_RECORD_FORK] = "ppq",	  [PERF_RECORD_MMAP2] = "pqqqpqqp",
		[PERF_RECORD_LOST_SAMPLES] = "q", [PERF_RECORD_SWITCH_CPU_WIDE] = "p",
		[PERF_RECORD_KSYMBOL] = "qk",	  [PERF_RECORD_CGROUP] = "q",
	};

	if (record->type == PERF_RECORD_MMAP2 && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
		return "pqqq---p";
	return record->type < OP_COUNT_OF(leads) && leads[record->type] ? leads[record->type] : "";
}

void opd_record_swap(const struct perf_event_attr *attr, struct perf_event_header *record)
{
	struct words words = body_of(record);
	struct opd_sample ignored;

	words.swaps = true;
	if (record->type == PERF_RECORD_SAMPLE) {
		decode_sample(attr, &words, &ignored);
		return;
	}
	for (const char *lead = lead_of(record); *lead; lead++) {
		uint8_t *word =
			*lead == 'q' ? (void *)take(&words, 1, 1)
				     : (void *)take_halves(&words, *lead == 'p' ? 2 : *lead == 'k');

		if (word && *lead == 'k')
			memcpy(word + 4, (const uint8_t[]){ word[5], word[4], word[7], word[6] },
			       4);
	}
	if (attr->sample_id_all)
		decode_trailer(attr->sample_type, &words, &ignored);
}

uint64_t opd_record_id(const struct perf_event_attr *attr, const struct perf_event_header *record)
{
	const uint64_t before =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	const uint64_t type = attr->sample_type, after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	const bool is_at_edge = type & PERF_SAMPLE_IDENTIFIER;
	const struct words words = body_of(record);
	size_t at;

	if (record->type == PERF_RECORD_SAMPLE)
		at = is_at_edge ? 0 : bits(type & before);
	else
		at = words.left - 1 - (is_at_edge ? 0 : bits(type & after));
	return (is_at_edge || (type & PERF_SAMPLE_ID)) && at < words.left ? words.at[at] : 0;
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

void opd_format_build_id(char text[OPD_BUILD_ID_TEXT], const uint8_t *id, size_t size)
{
	*text = '\0';
	for (size_t i = 0; i < size && i < OPD_BUILD_ID_TEXT / 2; i++)
		snprintf(text + 2 * i, 3, "%02x", id[i]);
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
	if (mmap->end < mmap->start &&
	    (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
		mmap->end = UINT64_MAX;
	mmap->offset = next(&words);
	if (has_file && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
		const uint8_t *id =
			(const void *)take(&words, 3, 1); /* its size, padding, itself */

		if (id)
			opd_format_build_id(mmap->build_id, id + 4, id[0]);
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
