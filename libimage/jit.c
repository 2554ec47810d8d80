#include "libimage/jit.h"

#include <sys/stat.h>

#include <opscope/file.h>

#include "libimage/jit_reading.h"
#include "libop/moment.h"

#define FINGERPRINT_PIECE 256
/* How many entries may lie over a sampled address, on average. */
#define MAX_OVERLAP 256

void opimg_jit_init(struct opimg_jit_file *file, int fd, enum opimg_jit_format format)
{
	*file = (struct opimg_jit_file){ .fd = fd,
					 .format = format,
					 .codes = OP_MAP(struct opimg_jit_code, since) };
}

void opimg_jit_free(struct opimg_jit_file *file)
{
	op_close(&file->fd);
	op_table_free(&file->codes);
	op_vec_free(&file->retired);
}

void opimg_jit_complain(struct opimg_jit_file *file, const char *fault)
{
	if (file->fault)
		return;
	file->fault = fault;
	file->fault_at = file->position;
}

const char *opimg_jit_peek(struct opimg_jit_reading *reading, size_t wanted, size_t *size)
{
	const uint64_t at = reading->file->position;

	if (at >= reading->size)
		return NULL;
	if (at + OP_MIN(wanted, reading->size - at) > reading->window_at + reading->window_size) {
		const size_t room = OP_MIN(OPIMG_JIT_WINDOW, reading->size - at);

		if (reading->budget->bytes < room ||
		    op_read_at(reading->file->fd, reading->window, room, at) != (ssize_t)room)
			return NULL;
		reading->budget->bytes -= room;
		reading->window_at = at;
		reading->window_size = room;
	}
	*size = reading->window_at + reading->window_size - at;
	return reading->window + (at - reading->window_at);
}

void opimg_jit_set_name(const struct opimg_jit_reading *reading, struct opimg_jit_code *code,
			const char *name, size_t size)
{
	code->name_at = reading->window_at + (uint64_t)(name - reading->window);
	code->name_size = (uint32_t)strnlen(name, OP_MIN(size, OPIMG_JIT_MAX_NAME));
	code->name_hash = op_hash(name, code->name_size);
}

void opimg_jit_retire(struct opimg_jit_reading *reading, uint64_t start, uint64_t time)
{
	struct opimg_jit_file *file = reading->file;
	struct opimg_jit_code *code = op_table_find(&file->codes, &start);

	if (!code)
		return;
	code->until = time;
	if (time <= code->since || time < file->horizon || op_vec_push(&file->retired, *code) < 0)
		reading->budget->codes++;
	op_table_remove(&file->codes, code);
}

void opimg_jit_add(struct opimg_jit_reading *reading, struct opimg_jit_code code, uint64_t size)
{
	struct opimg_jit_file *file = reading->file;
	struct opimg_jit_code *place = op_table_find(&file->codes, &code.start);

	if (size > UINT32_MAX || size > UINT64_MAX - code.start) {
		opimg_jit_complain(file, "an entry has an impossible size");
		return;
	}
	if (!size || !code.name_size)
		return;
	code.size = (uint32_t)size;
	code.until = UINT64_MAX;
	code.order = ++file->changes;
	if (place && place->size == code.size && place->name_hash == code.name_hash) {
		place->order = code.order;
		return;
	}
	opimg_jit_retire(reading, code.start, code.since);
	if (!reading->budget->codes || opimg_jit_count(file) >= OPIMG_JIT_MAX_CODES ||
	    !(place = op_table_get(&file->codes, &code.start))) {
		opimg_jit_complain(file, "there is no room for so many entries");
		return;
	}
	reading->budget->codes--;
	*place = code;
}

/* Of the two ends of what has been read. */
static uint64_t take_fingerprint(const struct opimg_jit_file *file)
{
	const size_t size = OP_MIN(file->position, FINGERPRINT_PIECE);
	char head[FINGERPRINT_PIECE] = { 0 }, tail[FINGERPRINT_PIECE] = { 0 };

	op_read_at(file->fd, head, size, 0);
	op_read_at(file->fd, tail, size, file->position - size);
	return (uint64_t)op_hash(head, size) << 32 | op_hash(tail, size);
}

void opimg_jit_disown(struct opimg_jit_file *file)
{
	struct stat st;

	if (fstat(file->fd, &st) < 0)
		return;
	file->position = (uint64_t)st.st_size;
	file->fingerprint = take_fingerprint(file);
	file->mtime = op_ns_of(st.st_mtim);
}

static bool is_rewritten(const struct opimg_jit_file *file, const struct stat *st)
{
	const uint64_t size = (uint64_t)st->st_size;

	return size < file->position ||
	       (size == file->position && op_ns_of(st->st_mtim) != file->mtime) ||
	       take_fingerprint(file) != file->fingerprint;
}

static void start_again(struct opimg_jit_file *file, struct opimg_jit_budget *budget)
{
	budget->codes += opimg_jit_count(file);
	op_table_clear(&file->codes);
	file->retired.count = 0;
	file->position = file->last_read = 0;
	file->is_in_long_line = false;
}

void opimg_jit_read(struct opimg_jit_file *file, bool is_final, struct opimg_jit_budget *budget)
{
	struct stat st;

	if (fstat(file->fd, &st) < 0)
		return;

	const uint64_t now = op_now(), age = op_clock(CLOCK_REALTIME) - op_ns_of(st.st_mtim);

	if (file->position && is_rewritten(file, &st))
		start_again(file, budget);
	file->mtime = op_ns_of(st.st_mtim);
	if (file->position < (uint64_t)st.st_size) {
		struct opimg_jit_reading reading = {
			.file = file,
			.budget = budget,
			.size = (uint64_t)st.st_size,
			.now = now,
			.written = OP_MAX(age < now ? now - age : 0, file->last_read),
			.is_final = is_final,
		};

		if (file->format == OPIMG_JIT_MAP)
			opimg_jit_read_map(&reading);
		else
			opimg_jit_read_dump(&reading);
		file->fingerprint = take_fingerprint(file);
	}
	file->last_read = now;
}

void opimg_jit_forget(struct opimg_jit_file *file, uint64_t horizon)
{
	file->horizon = horizon;
	for (size_t i = file->retired.count; i-- > 0;)
		if (file->retired.at[i].until < horizon)
			op_vec_remove(&file->retired, &file->retired.at[i]);
}

struct search {
	const struct opimg_jit_file *file;
	struct opimg_jit_query *queries;
	size_t count, steps_left;
	struct opimg_jit_terms terms;
};

/* Of the entries that were there in time, the last wins. Failing those, the first does. */
static bool is_better(const struct search *search, const struct opimg_jit_query *query,
		      const struct opimg_jit_code *code)
{
	const struct opimg_jit_code *best = query->code;
	const uint64_t from = search->terms.time ?: query->from;
	const uint64_t to = search->terms.time ?: query->to;
	const bool is_late = code->since > to;

	if ((best && query->file != search->file) || code->until < from ||
	    (is_late && !search->terms.may_be_late))
		return false;
	if (!best)
		return true;
	if (is_late != (best->since > to))
		return !is_late;
	if (is_late && code->since != best->since)
		return code->since < best->since;
	return code->order > best->order;
}

static void offer(struct search *search, const struct opimg_jit_code *code)
{
	struct opimg_jit_query *query = search->queries, *end = query + search->count;

	for (struct opimg_jit_query *high = end; query < high;) {
		struct opimg_jit_query *middle = query + (high - query) / 2;

		if (middle->address < code->start)
			query = middle + 1;
		else
			high = middle;
	}
	for (; query < end && query->address - code->start < code->size && search->steps_left;
	     query++, search->steps_left--) {
		if (!is_better(search, query, code))
			continue;
		query->file = search->file;
		query->code = code;
	}
}

void opimg_jit_find(const struct opimg_jit_file *file, struct opimg_jit_query *queries,
		    size_t count, struct opimg_jit_terms terms)
{
	struct search search = { file, queries, count,
				 MAX_OVERLAP * count + 4 * opimg_jit_count(file), terms };

	if (!count)
		return;
	op_table_each(const struct opimg_jit_code, code, &file->codes)
		offer(&search, code);
	op_vec_each(code, &file->retired)
		offer(&search, code);
	/* The best entry may not have been reached, and no name is better than a wrong one. */
	for (size_t i = 0; !search.steps_left && i < count; i++)
		if (queries[i].file == file)
			queries[i].code = NULL;
}

bool opimg_jit_name(const struct opimg_jit_file *file, const struct opimg_jit_code *code,
		    char name[OPIMG_JIT_MAX_NAME + 1])
{
	name[code->name_size] = '\0';
	return op_read_at(file->fd, name, code->name_size, code->name_at) == code->name_size &&
	       op_hash(name, code->name_size) == code->name_hash;
}
