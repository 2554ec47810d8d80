#include "daemon/tally.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <opscope/text.h>

#define MAX_KNOWN_STACKS (128U << 10)

static void begin_window(struct opd_tally *tally)
{
	tally->serial++;
	tally->parcel.batch.window.start = op_now();
	tally->last_stack.count = 0;
	tally->last_stand_in.image = NULL;
	op_table_clear(&tally->known_stacks);
	op_table_clear(&tally->named);
	opdb_translation_clear(&tally->imported);
}

void opd_tally_init(struct opd_tally *tally, const struct op_settings *settings)
{
	*tally = (struct opd_tally){ .settings = settings,
				     .known_stacks = OP_MAP(struct opd_known_stack, stack),
				     .named = OP_SET(struct opdb_frame) };
	opd_parcel_init(&tally->parcel);
	opdb_catalog_init(&tally->declared);
	begin_window(tally);
}

static void close_contexts(struct opd_tally *tally)
{
	struct opdb_batch *batch = &tally->parcel.batch;

	op_vec_each(open, &tally->open_contexts) {
		int app = opdb_batch_string(batch, open->process->app->path);

		if (app >= 0)
			opdb_context(&batch->catalog, open->context)->app = (uint32_t)app;
		opd_process_release(open->process);
	}
	tally->open_contexts.count = 0;
}

void opd_tally_free(struct opd_tally *tally)
{
	close_contexts(tally);
	op_vec_free(&tally->open_contexts);
	op_vec_free(&tally->last_stack);
	op_table_free(&tally->known_stacks);
	op_table_free(&tally->named);
	opdb_translation_free(&tally->imported);
	opdb_catalog_free(&tally->declared);
	opd_parcel_free(&tally->parcel);
}

void opd_tally_close_files(struct opd_tally *tally)
{
	op_vec_each(held, &tally->parcel.images)
		if (held->image &&
		    held->image->refs == 1 + held->image->sfiles + held->image->sites)
			opd_image_close_file(held->image);
}

/* When the list is full, its last entry takes the rest, under no event. */
static void owe(struct opd_tally *tally, uint32_t event, const char *cause, uint64_t count)
{
	struct opd_owed_loss *owed = tally->owed;

	while (owed < tally->owed + tally->nr_owed &&
	       (owed->event != event || strcmp(owed->cause.name, cause) != 0))
		owed++;
	if (owed == tally->owed + OP_COUNT_OF(tally->owed)) {
		(--owed)->event = OPDB_ALL;
		cause = OPDB_LOST_MEMORY;
	} else if (owed == tally->owed + tally->nr_owed) {
		tally->owed[tally->nr_owed++] = (struct opd_owed_loss){ .event = event };
	}
	op_copy_text(owed->cause.name, sizeof(owed->cause.name), cause);
	owed->cause.count += count;
}

static void pay_owed(struct opd_tally *tally)
{
	for (; tally->nr_owed; tally->nr_owed--) {
		const struct opd_owed_loss *owed = &tally->owed[tally->nr_owed - 1];

		if (opdb_batch_lose(&tally->parcel.batch, owed->event, owed->cause.name,
				    owed->cause.count) < 0)
			return;
	}
}

static void give_up_parcel(struct opd_tally *tally)
{
	const struct opdb_batch *batch = &tally->parcel.batch;
	uint64_t dropped = 0;

	op_table_each(struct opdb_loss, loss, &batch->losses)
		owe(tally, loss->event, opdb_text(&batch->catalog, loss->cause), loss->count);
	op_table_each(struct opdb_count, count, &batch->counts) {
		owe(tally, count->event, OPDB_LOST_MEMORY, count->samples);
		dropped += count->samples;
	}
	op_vec_each(rows, &batch->rows) {
		if (rows->count)
			owe(tally, OPDB_ALL, OPDB_LOST_MEMORY, rows->count);
		dropped += rows->count;
	}
	opd_totals_lose(&tally->totals, OPDB_LOST_MEMORY, dropped);
	opd_parcel_clear(&tally->parcel);
}

void opd_tally_take(struct opd_tally *tally, struct opd_parcel *parcel)
{
	const struct opd_parcel empty = *parcel;
	struct opdb_batch *batch = &tally->parcel.batch;

	opd_tally_flush(tally);
	close_contexts(tally);
	pay_owed(tally);
	/* Counts under ids that the catalog lacks must never reach the store. */
	if (opdb_catalog_import(&batch->catalog, &tally->declared, &tally->imported) < 0)
		give_up_parcel(tally);
	op_vec_each(held, &tally->parcel.images) {
		if (!held->image)
			continue;
		held->file = held->image->file;
		held->base = held->image->base;
	}
	if (tally->jits)
		opd_jits_hand_over(tally->jits, &tally->parcel.jit);
	batch->window.end = op_now();
	batch->window.wall_end = op_clock(CLOCK_REALTIME);
	if (tally->clock.start)
		batch->window = (struct opdb_window){ tally->clock.start, tally->clock.now,
						      tally->clock.now + tally->clock.wall_offset };
	*parcel = tally->parcel;
	tally->parcel = empty;
	begin_window(tally);
	/* Windows abut, so that any time between two of them is time in which we did not run. */
	tally->parcel.batch.window.start = parcel->batch.window.end;
}

/* Sets @ids to those of @count texts, NULL being "". False when out of memory. */
static bool add_strings(struct opdb_catalog *catalog, const char *const *texts, uint32_t *ids,
			size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int id = op_pool_add(&catalog->strings, texts[i] ?: "");

		if (id < 0)
			return false;
		ids[i] = (uint32_t)id;
	}
	return true;
}

int opd_tally_event(struct opd_tally *tally, const struct opd_event_description *event)
{
	const char *const texts[] = { event->name, event->mask, event->unit, event->description,
				      event->feature };
	uint32_t ids[OP_COUNT_OF(texts)];

	if (!add_strings(&tally->declared, texts, ids, OP_COUNT_OF(texts)))
		return -ENOMEM;
	return opdb_catalog_add(&tally->declared, OPDB_EVENTS,
				&(struct opdb_event){ ids[0], ids[1], ids[2], ids[3], ids[4],
						      event->flags, event->period });
}

int opd_tally_table(struct opd_tally *tally, const struct opd_table *table, const char *feature,
		    const char *fields)
{
	const char *const texts[] = { table->name, table->description, feature, fields };
	uint32_t ids[OP_COUNT_OF(texts)];

	if (!add_strings(&tally->declared, texts, ids, OP_COUNT_OF(texts)))
		return -ENOMEM;
	return opdb_catalog_add(
		&tally->declared, OPDB_TABLES,
		&(struct opdb_table){ table->kind, ids[0], ids[1], ids[2], ids[3] });
}

int opd_tally_facts(struct opd_tally *tally, const struct op_facts *facts)
{
	for (size_t i = 0; i < OP_NR_FACTS; i++) {
		const char *const texts[] = { op_fact_keys[i], facts->values[i] };
		uint32_t ids[OP_COUNT_OF(texts)];

		if (*facts->values[i] &&
		    (!add_strings(&tally->declared, texts, ids, OP_COUNT_OF(texts)) ||
		     opdb_catalog_add(&tally->declared, OPDB_FACTS,
				      &(struct opdb_fact){ ids[0], ids[1] }) < 0))
			return -ENOMEM;
	}
	return 0;
}

void opd_tally_lose(struct opd_tally *tally, uint32_t event, const char *cause, uint64_t count)
{
	if (!count)
		return;
	opd_totals_lose(&tally->totals, cause, count);
	if (opdb_batch_lose(&tally->parcel.batch, event, cause, count) < 0)
		owe(tally, event, cause, count);
}

static int add_image(struct opd_parcel *parcel, enum opdb_image_kind kind, const char *path,
		     bool may_share)
{
	const int string = opdb_batch_string(&parcel->batch, path);
	const struct opdb_image entry = { .kind = kind, .path = (uint32_t)string };

	return string < 0 ? -ENOMEM : opd_parcel_add_image(parcel, &entry, may_share);
}

/* The store's thread fills in the image's identity, so no other may share its entry. */
static int id_of_image(struct opd_tally *tally, struct opd_image *image)
{
	if (image->parcel_serial == tally->serial)
		return (int)image->parcel_id;

	int id = add_image(&tally->parcel, opd_image_kind(image), image->path, false);

	if (id < 0)
		return id;
	opd_image_pin(image);
	tally->parcel.images.at[id].image = image;
	image->parcel_serial = tally->serial;
	image->parcel_id = (uint32_t)id;
	return id;
}

static int add_stand_in(struct opd_tally *tally, struct opd_jit_stand_in *key,
			struct opd_image *image)
{
	struct opd_parcel *parcel = &tally->parcel;
	const int real_id = id_of_image(tally, image);
	const int id = real_id < 0 ? real_id : add_image(parcel, OPDB_IMAGE_ANON, OPDB_ANON, false);
	struct opd_jit_stand_in *stand_in =
		id < 0 ? NULL : op_table_get(&parcel->jit.stand_ins, key);

	if (!stand_in)
		return -ENOMEM;
	stand_in->id = (uint32_t)id;
	stand_in->real_id = (uint32_t)real_id;
	return id;
}

/* As id_of_image(), for a hit. A JIT's map may name any of its code, even that in a binary. */
static int id_of_code(struct opd_tally *tally, struct opd_image *image)
{
	struct opd_jit_stand_in *last = &tally->last_stand_in;
	const enum opdb_image_kind kind = opd_image_kind(image);

	if (!last->jit || (kind != OPDB_IMAGE_ANON && kind != OPDB_IMAGE_FILE))
		return id_of_image(tally, image);
	if (last->image == image)
		return (int)last->id;

	const bool is_timed = kind == OPDB_IMAGE_ANON || opd_jit_is_scratch(image);
	struct opd_jit_stand_in key = { last->jit, image, is_timed ? last->slice : 0, 0, 0 };
	const struct opd_jit_stand_in *known = op_table_find(&tally->parcel.jit.stand_ins, &key);
	const int id = known ? (int)known->id : add_stand_in(tally, &key, image);

	last->image = id < 0 ? NULL : image;
	last->id = (uint32_t)id;
	return id;
}

static void choose_stand_ins(struct opd_tally *tally, struct opd_jit *jit, uint32_t tid,
			     uint64_t time)
{
	const uint64_t slice = jit ? time / OPD_JIT_SLICE : 0;

	if (jit)
		opd_jit_sampled(jit, tid, time);
	if (jit == tally->last_stand_in.jit && slice == tally->last_stand_in.slice)
		return;
	tally->last_stand_in = (struct opd_jit_stand_in){ .jit = jit, .slice = slice };
	tally->last_stack.count = 0;
}

int opd_tally_code(struct opd_tally *tally, const struct opd_owner *owner, struct opd_image *image,
		   uint64_t time)
{
	struct opd_jit *jit = owner->process ? owner->process->jit : NULL;

	if (!jit)
		return id_of_image(tally, image);
	choose_stand_ins(tally, jit, jit->tid, time);
	return id_of_code(tally, image);
}

static int add_context(struct opd_tally *tally, struct opdb_context context, const char *app,
		       const char *thread, const struct opd_cgroup *cgroup, bool is_shared)
{
	struct opdb_catalog *catalog = &tally->parcel.batch.catalog;
	const char *const texts[] = { app, thread, opd_cgroup_path(cgroup) };
	uint32_t ids[OP_COUNT_OF(texts)];

	if (!add_strings(catalog, texts, ids, OP_COUNT_OF(texts)))
		return -ENOMEM;
	context.app = ids[0];
	context.thread = ids[1];
	context.cgroup = ids[2];
	return is_shared ? opdb_catalog_add(catalog, OPDB_CONTEXTS, &context)
			 : opdb_catalog_append(catalog, OPDB_CONTEXTS, &context);
}

static int id_of_app(struct opd_tally *tally, const char *app)
{
	const struct opdb_context context = { .tgid = OPDB_ALL, .tid = OPDB_ALL, .cpu = OPDB_ALL };

	return add_context(tally, context, app, "", NULL, true);
}

static int id_of_context(struct opd_tally *tally, const struct opd_hit *hit)
{
	const bool by_thread = tally->settings->separate_thread;
	const bool by_cpu = tally->settings->separate_cpu;
	struct opd_process *process = hit->process;
	const uint64_t cgroup = hit->cgroup ? hit->cgroup->id : 0;

	if (process->parcel_serial == tally->serial && process->parcel_cgroup == cgroup)
		return (int)process->parcel_context;
	if (op_vec_reserve(&tally->open_contexts, 1) < 0)
		return -ENOMEM;

	const struct opdb_context context = {
		.tgid = by_thread ? process->pid : OPDB_ALL,
		.tid = by_thread ? hit->tid : OPDB_ALL,
		.cpu = by_cpu ? hit->cpu : OPDB_ALL,
	};
	int id = add_context(tally, context, process->app->path, hit->thread_name, hit->cgroup,
			     !process->awaits_app);

	if (id >= 0 && process->awaits_app)
		tally->open_contexts.at[tally->open_contexts.count++] =
			(struct opd_open_context){ opd_process_hold(process), (uint32_t)id };
	if (id >= 0 && !by_thread && !by_cpu) {
		process->parcel_serial = tally->serial;
		process->parcel_context = (uint32_t)id;
		process->parcel_cgroup = cgroup;
	}
	return id;
}

int opd_tally_owner(struct opd_tally *tally, const struct opd_owner *owner)
{
	const struct opdb_context context = { .tgid = owner->tgid,
					      .tid = owner->tid,
					      .cpu = owner->cpu };
	const struct opd_hit hit = { .process = owner->process,
				     .cgroup = owner->cgroup,
				     .thread_name = owner->thread,
				     .tid = owner->tid,
				     .cpu = owner->cpu };

	return owner->process ? id_of_context(tally, &hit)
			      : add_context(tally, context, owner->app->path, owner->thread,
					    owner->cgroup, true);
}

static int push_frame(struct opd_tally *tally, int parent, int image, uint64_t offset,
		      bool is_guess)
{
	const struct opdb_frame frame = { (uint32_t)parent, (uint32_t)image, offset,
					  is_guess ? OPDB_FRAME_GUESSED : 0 };

	return parent < 0 || image < 0 ? -ENOMEM
				       : opdb_stack_push(&tally->parcel.batch.frames, &frame);
}

static bool is_same_caller(const struct opd_caller *a, const struct opd_caller *b)
{
	return a->place.offset == b->place.offset && a->place.image == b->place.image &&
	       a->is_guess == b->is_guess;
}

/* One stack mostly begins as the last did, and that part needs no hashing. */
static int push_callers(struct opd_tally *tally, const struct opd_caller *callers, size_t depth)
{
	const struct opd_known_frame *known = tally->last_stack.at;
	size_t shared = 0;

	for (; depth && shared < tally->last_stack.count; depth--, shared++)
		if (!is_same_caller(&known[shared].caller, &callers[depth - 1]))
			break;

	int stack = shared ? (int)known[shared - 1].stack : 0;

	if (depth)
		tally->last_stack.count = shared;
	while (depth--) {
		const struct opd_caller caller = callers[depth];

		stack = push_frame(tally, stack, id_of_code(tally, caller.place.image),
				   caller.place.offset, caller.is_guess);
		if (stack < 0 ||
		    op_vec_push(&tally->last_stack,
				(struct opd_known_frame){ caller, (uint32_t)stack }) < 0)
			return -ENOMEM;
	}
	return stack;
}

static uint64_t mix(uint64_t digest, const void *pointer, uint64_t number)
{
	digest ^= (uintptr_t)pointer * UINT64_C(0x9e3779b97f4a7c15) + number;
	digest *= UINT64_C(0xbf58476d1ce4e5b9);
	return digest ^ digest >> 29;
}

/*
 * In a large tree each frame is a cache miss that waits for the last. So a stack that has been seen
 * is known by 64 bits of digest. The window holds its images, so their addresses can stand for
 * them.
 */
static int id_of_stack(struct opd_tally *tally, const struct opd_caller *callers, size_t depth)
{
	uint64_t digest =
		mix((uintptr_t)tally, tally->last_stand_in.jit, tally->last_stand_in.slice);

	if (!depth)
		return 0;
	for (const struct opd_caller *caller = callers; caller < callers + depth; caller++)
		digest = mix(digest, (const char *)caller->place.image + caller->is_guess,
			     caller->place.offset);
	if (tally->known_stacks.count == MAX_KNOWN_STACKS)
		op_table_clear(&tally->known_stacks);

	struct opd_known_stack *known = op_table_get(&tally->known_stacks, &digest);

	if (known && known->stack)
		return (int)known->stack;

	const int stack = push_callers(tally, callers, depth);

	if (known && stack > 0)
		known->stack = (uint32_t)stack;
	return stack;
}

/* False if any of the ids is really a failure. */
static bool make_key(struct opdb_count *key, int image, uint64_t offset, int context, int callers)
{
	*key = (struct opdb_count){
		.image = (uint32_t)image,
		.context = (uint32_t)context,
		.callers = (uint32_t)callers,
		.offset = offset,
	};
	return image >= 0 && context >= 0 && callers >= 0;
}

void opd_tally_flush(struct opd_tally *tally)
{
	struct opdb_batch *batch = &tally->parcel.batch;
	const struct opdb_count *count = tally->queued;

	op_table_prefetch(&batch->counts, count, tally->nr_queued, sizeof(*count));
	for (; tally->nr_queued; tally->nr_queued--, count++)
		if (opdb_batch_count(batch, count) < 0)
			opd_tally_lose(tally, count->event, OPDB_LOST_MEMORY, count->samples);
}

void opd_tally_count(struct opd_tally *tally, const struct opdb_count *key, uint32_t event,
		     uint64_t samples, uint64_t weight)
{
	if (!key) {
		opd_tally_lose(tally, event, tally->no_room ?: OPDB_LOST_MEMORY, samples);
		return;
	}
	tally->queued[tally->nr_queued++] =
		(struct opdb_count){ key->image,  event,   key->context, key->callers,
				     key->offset, samples, weight };
	if (tally->nr_queued == OP_COUNT_OF(tally->queued))
		opd_tally_flush(tally);
}

static struct opdb_count *key_of_hit(struct opd_tally *tally, struct opd_hit *hit)
{
	choose_stand_ins(tally, hit->process->jit, hit->tid, hit->time);
	if (!hit->has_key && !tally->no_room)
		hit->has_key = make_key(&hit->key, id_of_code(tally, hit->leaf.image),
					hit->leaf.offset, id_of_context(tally, hit),
					id_of_stack(tally, hit->callers, hit->depth));
	return hit->has_key ? &hit->key : NULL;
}

void opd_tally_hit(struct opd_tally *tally, struct opd_hit *hit, uint32_t event, uint64_t weight)
{
	const struct opd_image *image = hit->leaf.image;

	opd_tally_count(tally, key_of_hit(tally, hit), event, 1, weight);
	if (hit->has_key && image == image->owner->fixed[OPD_IMAGE_UNKNOWN])
		opd_tally_lose(tally, event, OPDB_LOST_UNMAPPED, 1);
}

void opd_tally_share(struct opd_tally *tally, struct opd_hit *hit, struct opd_share share)
{
	opd_tally_count(tally, key_of_hit(tally, hit), share.event, 0, share.weight);
}

void opd_tally_place(struct opd_tally *tally, struct opd_place place, uint32_t event,
		     uint64_t samples, uint64_t weight)
{
	struct opdb_count key;
	bool has_key =
		!tally->no_room && make_key(&key, id_of_image(tally, place.image), place.offset,
					    id_of_app(tally, place.image->path), 0);

	opd_tally_count(tally, has_key ? &key : NULL, event, samples, weight);
}

uint64_t opd_offset_of_symbol(const char *symbol)
{
	return symbol && *symbol ? XXH3_64bits(symbol, strlen(symbol)) >> 16 : 0;
}

static bool place_symbol(struct opd_tally *tally, int image, const char *symbol, uint64_t *offset)
{
	const uint32_t nr_named = tally->named.count;

	*offset = opd_offset_of_symbol(symbol);
	if (!*offset)
		return true;

	const struct opdb_frame key = { .image = (uint32_t)image, .offset = *offset };
	const struct opdb_name name = { key.image, OPDB_NAME_SYMBOL, *offset, 1, 0, symbol };

	return op_table_get(&tally->named, &key) &&
	       (tally->named.count == nr_named ||
		opdb_names_add(&tally->parcel.batch.names, &name) == 0);
}

int opd_tally_symbol(struct opd_tally *tally, struct opd_image *label, const char *symbol)
{
	const int image = id_of_image(tally, label);
	uint64_t offset;

	return image >= 0 && place_symbol(tally, image, symbol, &offset) ? image : -ENOMEM;
}

static bool make_named_key(struct opd_tally *tally, const struct opd_named_count *named,
			   struct opdb_count *key)
{
	int image = add_image(&tally->parcel, OPDB_IMAGE_NONE, named->image ?: OPDB_UNKNOWN, true);
	uint64_t offset = 0;
	int stack = 0;

	for (size_t i = named->depth; image >= 0 && i-- > 0;) {
		if (!place_symbol(tally, image, named->symbols[i], &offset))
			return false;
		if (i)
			stack = push_frame(tally, stack, image, offset, false);
	}
	return make_key(key, image, offset, id_of_app(tally, named->app ?: OPDB_UNKNOWN), stack);
}

void opd_tally_named(struct opd_tally *tally, const struct opd_named_count *named, uint32_t event)
{
	struct opdb_count key;
	bool has_key = !tally->no_room && make_named_key(tally, named, &key);

	opd_tally_count(tally, has_key ? &key : NULL, event, named->samples, named->weight);
	tally->totals.samples += has_key ? named->samples : 0;
}

/* Rows repeat their texts, mostly from the same place, and comparing is quicker than hashing. */
static int id_of_text(struct opd_tally *tally, const char *text)
{
	struct op_pool *strings = &tally->parcel.batch.catalog.strings;
	uint32_t *hint = &tally->row_texts[(uint32_t)(uintptr_t)text * 0x9e3779b1U >> 24];

	if (*hint < op_pool_count(strings) && strcmp(op_pool_text(strings, *hint), text) == 0)
		return (int)*hint;

	const int id = op_pool_add(strings, text);

	*hint = (uint32_t)id;
	return id;
}

void opd_tally_row(struct opd_tally *tally, uint32_t table, const struct opdb_fields *fields,
		   const union opd_value *values)
{
	struct opdb_batch *batch = &tally->parcel.batch;
	uint64_t cells[OPDB_MAX_FIELDS];
	int rc = tally->no_room ? -ENOMEM : 0;

	for (size_t i = 0; rc >= 0 && i < fields->count; i++) {
		cells[i] = values[i].u;
		if (fields->at[i].type == OPD_TEXT) {
			rc = id_of_text(tally, values[i].text ?: "");
			cells[i] = (uint64_t)rc;
		}
	}
	if (rc < 0 || opdb_batch_row(batch, table, cells, fields->count) < 0)
		opd_tally_lose(tally, OPDB_ALL, tally->no_room ?: OPDB_LOST_MEMORY, 1);
}
