#include "daemon/jit_names.h"

#include <inttypes.h>

#include "daemon/jit_editions.h"
#include "daemon/jit_files.h"

/* For one sync, but for the last, which is for all files at any time. */
#define MAX_FILE_BYTES ((size_t)64 << 20)
#define MAX_BYTES ((size_t)256 << 20)
#define MAX_NAME_BYTES ((size_t)16 << 20)
#define MAX_CODES ((size_t)1 << 20)
/* A sample can reach the tally this long after it was taken. */
#define MAX_DELAY (5 * OP_SEC)
/* How many mappings of the same part of a file are tried. V8 maps its builtins twice. */
#define MAX_VIEWS 4

/* A frame or a count whose image was a stand-in. */
struct use {
	const struct opd_jit_stand_in *stand_in;
	uint32_t *image;
	uint64_t *offset;
	uint32_t callers; /* a stack */
	bool is_named;
};

struct uses {
	struct use *at;
	size_t count, room;
};

struct queries {
	struct opimg_jit_query *at;
	size_t count, room;
};

struct views {
	struct opd_map *at;
	size_t count, room;
};

struct job {
	struct opd_parcel *parcel;
	const struct op_log *log;
	struct opimg_jit_budget budget;
	size_t name_bytes;

	/* Queries come in order of address, so most are answered like the one before. */
	struct opdb_name last_region;
	const struct opimg_jit_code *last_code;
	uint32_t last_code_image;
	const struct opd_jit *last_jit;
	const char *last_path;
	uint32_t last_edition;
	int last_image;
};

static void read_file(struct job *job, const struct opd_jit *jit, struct opd_jit_file *file)
{
	struct opimg_jit_file *content = &file->content;
	const uint64_t start = job->parcel->batch.window.start;
	const size_t allowed = OP_MIN(job->budget.bytes, MAX_FILE_BYTES);
	struct opimg_jit_budget budget = { allowed, job->budget.codes };

	/* The next process with its pid may have taken the map over. */
	if (content->format == OPIMG_JIT_MAP && opd_jit_is_too_new(jit->shelf.ended, content->fd))
		return;
	opimg_jit_forget(content, start - OP_MIN(start, MAX_DELAY));
	opimg_jit_read(content, jit->shelf.ended != 0, &budget);
	job->budget.bytes -= allowed - budget.bytes;
	job->budget.codes = budget.codes;
	if (content->fault && !file->is_blamed)
		op_notice(job->log, "%s of process %u, at byte %" PRIu64 ": %s", file->path,
			  jit->pid, content->fault_at, content->fault);
	file->is_blamed = content->fault;
}

/* Reads its files and its ancestors'. Gives a number that changes with them, and is 0 at first. */
static uint32_t read_files(struct job *job, struct opd_jit *jit)
{
	const uint64_t end = job->parcel->batch.window.end;
	uint32_t changes = 0;

	for (; jit; jit = jit->parent) {
		for (size_t i = 0; i < OPD_JIT_MAX_FILES; i++) {
			struct opd_jit_file *file = jit->shelf.files[i];

			if (file && jit->shelf.read_at != end)
				read_file(job, jit, file);
			if (file && file->content.changes)
				changes += file->content.changes + (uint32_t)file->inode;
		}
		jit->shelf.read_at = end;
	}
	return changes;
}

static int compare_queries(const void *left, const void *right)
{
	const struct opimg_jit_query *a = left, *b = right;

	return OP_COMPARE(a->address, b->address) ?: OP_COMPARE(a->from, b->from);
}

/* Dumps come before the map, since they have times. */
static void search(const struct opd_jit *jit, struct queries *queries, struct opimg_jit_terms terms)
{
	for (size_t i = OPD_JIT_MAX_FILES; i-- > 0;)
		if (jit->shelf.files[i])
			opimg_jit_find(&jit->shelf.files[i]->content, queries->at, queries->count,
				       terms);
}

/* What it had said by then, else what it inherited, else what it said later. */
static void answer(const struct opd_jit *jit, struct queries *queries)
{
	op_vec_sort(queries, compare_queries);
	search(jit, queries, (struct opimg_jit_terms){ 0 });
	for (const struct opd_jit *child = jit; child->parent; child = child->parent)
		search(child->parent, queries, (struct opimg_jit_terms){ .time = child->created });
	search(jit, queries, (struct opimg_jit_terms){ .may_be_late = true });
}

/* These two give an id in the batch, or -ENOMEM. */
static int add_image(struct opd_parcel *parcel, const char *path, const char *digest)
{
	const int path_id = opdb_batch_string(&parcel->batch, path);
	const int digest_id = opdb_batch_string(&parcel->batch, digest);
	const struct opdb_image entry = { .kind = OPDB_IMAGE_ANON,
					  .path = (uint32_t)path_id,
					  .digest = (uint32_t)digest_id };

	return path_id < 0 || digest_id < 0 ? -ENOMEM : opd_parcel_add_image(parcel, &entry, true);
}

static int image_of(struct job *job, const struct opd_jit *jit, const char *path, uint32_t edition)
{
	char digest[64];

	if (jit == job->last_jit && path == job->last_path && edition == job->last_edition)
		return job->last_image;
	snprintf(digest, sizeof(digest), "%08x%016" PRIx64 "%016" PRIx64 "%08x", jit->pid,
		 jit->began, jit->created, edition);
	job->last_jit = jit;
	job->last_path = path;
	job->last_edition = edition;
	return job->last_image = add_image(job->parcel, path, digest);
}

static bool add_name(struct job *job, int image, const struct opimg_jit_query *query)
{
	const struct opimg_jit_code *code = query->code;
	char text[OPIMG_JIT_MAX_NAME + 1];
	const struct opdb_name name = {
		(uint32_t)image, OPDB_NAME_SYMBOL, code->start, code->size, code->start, text,
	};

	if (code == job->last_code && name.image == job->last_code_image)
		return true;
	if (image < 0 || job->name_bytes > MAX_NAME_BYTES ||
	    !opimg_jit_name(query->file, code, text) ||
	    opdb_names_add(&job->parcel->batch.names, &name) < 0)
		return false;
	job->name_bytes += code->name_size;
	job->last_code = code;
	job->last_code_image = name.image;
	return true;
}

/* Names, in the images that they were stored under, addresses whose entries have come since. */
static void name_late(struct job *job, struct opd_jit *jit)
{
	struct op_table *table = &jit->shelf.unnamed;
	OP_AUTO_FREE struct queries queries = { 0 };

	if (op_vec_reserve(&queries, table->count) < 0)
		return;
	op_table_each(const struct opd_jit_unnamed, unnamed, table)
		queries.at[queries.count++] = (struct opimg_jit_query){
			.address = unnamed->address,
			.from = unnamed->time,
			.to = unnamed->time + OPD_JIT_SLICE,
			.tag = unnamed->edition,
		};
	answer(jit, &queries);
	op_vec_each(query, &queries) {
		const struct opd_jit_unnamed key = { query->address, query->tag, 0 };
		const uint32_t edition = (uint32_t)query->tag;

		if (query->code && opd_jit_place_late(&jit->shelf, query->code, edition))
			add_name(job, image_of(job, jit, OPDB_ANON, edition), query);
		if (query->code || edition < jit->shelf.first_edition)
			op_table_remove(table, op_table_find(table, &key));
	}
}

static int compare_views(const void *left, const void *right)
{
	const struct opd_map *a = left, *b = right;

	return OP_COMPARE(a->image->serial, b->image->serial) ?: OP_COMPARE(a->offset, b->offset);
}

static void list_views(const struct opd_space *space, struct views *views)
{
	for (uint32_t i = 0; space && i < space->count; i++)
		if (space->maps[i].executable &&
		    opd_image_kind(space->maps[i].image) == OPDB_IMAGE_FILE)
			op_vec_push(views, space->maps[i]);
	op_vec_sort(views, compare_views);
}

/* Asks about each address at which the process has this offset of @image. */
static void ask_in_file(struct queries *queries, struct opimg_jit_query query,
			const struct views *views, const struct opd_image *image)
{
	const uint64_t offset = query.address;
	const struct opd_map key = { .offset = offset, .image = (struct opd_image *)image };
	size_t low = 0;

	for (size_t high = views->count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (compare_views(&views->at[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = 1; i <= MAX_VIEWS && i <= low && views->at[low - i].image == image; i++) {
		const struct opd_map *view = &views->at[low - i];

		query.address = view->start + (offset - view->offset);
		if (query.address < view->end)
			op_vec_push(queries, query);
	}
}

static bool is_anonymous(const struct use *use)
{
	return opd_image_kind(use->stand_in->image) == OPDB_IMAGE_ANON;
}

static void ask(const struct job *job, struct use *uses, size_t count, struct queries *queries)
{
	const struct opdb_window *window = &job->parcel->batch.window;
	OP_AUTO_FREE struct views views = { 0 };

	list_views(uses->stand_in->jit->shelf.space, &views);
	for (size_t i = 0; i < count; i++) {
		const uint64_t from = uses[i].stand_in->slice * OPD_JIT_SLICE;
		const struct opimg_jit_query query = {
			.address = *uses[i].offset,
			.from = from ?: window->start,
			.to = from ? from + OPD_JIT_SLICE : window->end,
			.tag = i,
		};

		if (is_anonymous(&uses[i]))
			op_vec_push(queries, query);
		else
			ask_in_file(queries, query, &views, uses[i].stand_in->image);
	}
}

/* In a file, code without unwind rules is suspect. Now we know that a JIT made it. */
static void trust_frame_pointer(struct opdb_batch *batch, uint32_t callers)
{
	struct opdb_frame *caller = callers ? op_table_at(&batch->frames, callers - 1) : NULL;

	if (caller)
		caller->flags &= ~(uint64_t)OPDB_FRAME_GUESSED;
}

/* Named code in a binary keeps that one's path, but not its image, which others share. */
static void name_use(struct job *job, struct use *use, const struct opimg_jit_query *query)
{
	const struct opd_jit_stand_in *stand_in = use->stand_in;
	const bool is_scratch = opd_jit_is_scratch(stand_in->image);
	const char *path = is_scratch || is_anonymous(use) ? OPDB_ANON : stand_in->image->path;
	const int image = image_of(job, stand_in->jit, path,
				   opd_jit_place(&stand_in->jit->shelf, query->code));

	if (!add_name(job, image, query))
		return;
	*use->image = (uint32_t)image;
	*use->offset = query->address;
	use->is_named = true;
	trust_frame_pointer(&job->parcel->batch, use->callers);
	if (is_scratch)
		job->parcel->images.at[stand_in->real_id].is_generated = true;
}

/* Code without a name is labelled by its mapping. */
static void label_use(struct job *job, const struct use *use, bool may_be_named)
{
	struct opd_jit *jit = use->stand_in->jit;
	const struct opd_map *map = opd_space_find(jit->shelf.space, *use->offset);
	const uint64_t time = use->stand_in->slice * OPD_JIT_SLICE;
	const int image = may_be_named
				  ? image_of(job, jit, OPDB_ANON,
					     opd_jit_place_unnamed(&jit->shelf, *use->offset, time))
				  : add_image(job->parcel, OPDB_ANON, "");

	if (image < 0)
		return;
	*use->image = (uint32_t)image;
	if (!map || (job->last_region.image == *use->image && job->last_region.start == map->start))
		return;
	job->last_region = (struct opdb_name){
		*use->image, OPDB_NAME_GAP, map->start, map->end - map->start, map->start, "",
	};
	opdb_names_add(&job->parcel->batch.names, &job->last_region);
}

/* All of @uses are of one process, in order of offset. */
static void name_uses(struct job *job, struct use *uses, size_t count)
{
	struct opd_jit *jit = uses->stand_in->jit;
	const bool has_entries = read_files(job, jit);
	OP_AUTO_FREE struct queries queries = { 0 };

	if (has_entries) {
		ask(job, uses, count, &queries);
		answer(jit, &queries);
	}
	op_vec_each(query, &queries)
		if (query->code && !uses[query->tag].is_named)
			name_use(job, &uses[query->tag], query);
	/* Processes that have come and gone without a word share one image. */
	for (size_t i = 0; i < count; i++)
		if (!uses[i].is_named && is_anonymous(&uses[i]))
			label_use(job, &uses[i],
				  has_entries || !jit->shelf.ended || jit->shelf.unnamed.count);
}

static void note_use(struct uses *uses, const struct opd_parcel *parcel, uint32_t *image,
		     uint64_t *offset, uint32_t callers)
{
	const struct use use = { parcel->images.at[*image].stand_in, image, offset, callers,
				 false };

	if (!use.stand_in)
		return;
	*image = use.stand_in->real_id;
	op_vec_push(uses, use);
}

static int compare_uses(const void *left, const void *right)
{
	const struct use *a = left, *b = right;

	return OP_COMPARE((uintptr_t)a->stand_in->jit, (uintptr_t)b->stand_in->jit)
		       ?: OP_COMPARE(*a->offset, *b->offset);
}

/* The batch is complete, so its keys can be changed in place: nothing looks them up again. */
static void find_uses(struct opd_parcel *parcel, struct uses *uses)
{
	op_table_each(const struct opd_jit_stand_in, stand_in, &parcel->jit.stand_ins)
		parcel->images.at[stand_in->id].stand_in = stand_in;
	op_table_each(struct opdb_frame, frame, &parcel->batch.frames)
		note_use(uses, parcel, &frame->image, &frame->offset, frame->parent);
	op_table_each(struct opdb_count, count, &parcel->batch.counts)
		note_use(uses, parcel, &count->image, &count->offset, count->callers);
	op_vec_sort(uses, compare_uses);
}

static size_t room_for_codes(const struct opd_jit_parcel *parcel)
{
	size_t count = 0;

	op_vec_each(jit, &parcel->jits)
		for (size_t i = 0; i < OPD_JIT_MAX_FILES; i++)
			if ((*jit)->shelf.files[i])
				count += opimg_jit_count(&(*jit)->shelf.files[i]->content);
	return MAX_CODES - OP_MIN(count, MAX_CODES);
}

void opd_jit_name_parcel(struct opd_parcel *parcel, const struct op_log *log)
{
	struct job job = { .parcel = parcel,
			   .log = log,
			   .budget = { MAX_BYTES, room_for_codes(&parcel->jit) } };
	OP_AUTO_FREE struct uses uses = { 0 };

	op_vec_each(each, &parcel->jit.jits) {
		struct opd_jit_shelf *shelf = &(*each)->shelf;
		const uint32_t changes = shelf->unnamed.count ? read_files(&job, *each) : 0;

		if (changes && changes != shelf->changes)
			name_late(&job, *each);
		shelf->changes = changes;
	}
	if (parcel->jit.stand_ins.count)
		find_uses(parcel, &uses);
	for (size_t first = 0, end = 0; first < uses.count; first = end) {
		while (end < uses.count &&
		       uses.at[end].stand_in->jit == uses.at[first].stand_in->jit)
			end++;
		name_uses(&job, uses.at + first, end - first);
	}
	/* A parcel that could not be written comes here again. */
	parcel->jit.jits.count = 0;
	op_table_clear(&parcel->jit.stand_ins);
}
