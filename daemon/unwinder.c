#include "daemon/unwinder.h"

#include <malloc.h>

#include <opscope/text.h>

#define MAX_PARKED_BYTES ((size_t)16 << 20)
/* A round costs four context switches, whatever it asks. So questions are saved up. */
#define ROUND_BYTES ((size_t)3 << 20)
#define ROUND_DELAY OP_SEC
#define ROUNDS_BEFORE_SCAN 2
#define TRIM_ABOVE ((size_t)256 << 10)
#define MAX_ROUNDS 256
#define MAX_GUESSES 8192
#define SETTLE_FOR (3 * OP_SEC)
#define SETTLE_SLICE_MS 5
#define HURRY_FOR OP_SEC
#define LOOK_EVERY 32 /* samples */

/* Holds its process, its space and its leaf's image, and through those all that it points to. */
struct opd_parked {
	struct opd_passage passage;
	uint64_t number;
	size_t size; /* that it counts for */
	unsigned int rounds;
	struct opd_place wanted;

	struct opd_space *space;
	struct opd_stream stream;
	struct opd_sample sample;
	struct transient trans;
	struct opd_hit hit;
	char thread_name[OPD_THREAD_NAME_SIZE];
	max_align_t copies[];
};

static void deliver(struct opd_unwinder *unwinder, const struct opd_passage *passage)
{
	passage->hit->callers = unwinder->callers.at;
	passage->hit->depth = unwinder->callers.depth;
	unwinder->deliver(unwinder, passage);
}

static size_t aligned(size_t size)
{
	return (size + sizeof(max_align_t) - 1) / sizeof(max_align_t) * sizeof(max_align_t);
}

static void *copy_to(char **room, const void *bytes, size_t size)
{
	void *copy = bytes ? memcpy(*room, bytes, size) : NULL;

	*room += aligned(size);
	return copy;
}

static struct opd_parked *make_copy(const struct opd_passage *passage)
{
	const struct opd_sample *sample = passage->trace.sample;
	const size_t chain_size = sample->chain_size * sizeof(uint64_t);
	const size_t shares_size = sample->nr_shares * sizeof(*sample->shares);
	const size_t regs_size =
		(size_t)__builtin_popcountll(passage->stream->attr.sample_regs_user) *
		sizeof(uint64_t);
	const size_t size = sizeof(struct opd_parked) + aligned(chain_size) + aligned(shares_size) +
			    aligned(regs_size) + aligned(passage->ext_size) +
			    aligned(sample->stack_size);
	struct opd_parked *parked = malloc(size);

	if (!parked)
		return NULL;

	char *room = (char *)parked->copies;

	*parked = (struct opd_parked){
		.size = size,
		.space = opd_space_hold(passage->hit->process->space),
		.stream = *passage->stream,
		.sample = *sample,
		.trans = *passage->trans,
		.hit = *passage->hit,
	};
	parked->sample.chain = copy_to(&room, sample->chain, chain_size);
	parked->sample.shares = copy_to(&room, sample->shares, shares_size);
	parked->sample.regs = copy_to(&room, sample->regs, regs_size);
	parked->trans.ext = copy_to(&room, passage->trans->ext, passage->ext_size);
	parked->sample.stack = copy_to(&room, sample->stack, sample->stack_size);
	op_copy_text(parked->thread_name, sizeof(parked->thread_name),
		     passage->hit->thread_name ?: "");
	parked->hit.thread_name = parked->thread_name;
	opd_process_hold(parked->hit.process);
	opd_cgroup_hold(parked->hit.cgroup);
	opd_image_hold(parked->hit.leaf.image);
	parked->passage = (struct opd_passage){
		.stream = &parked->stream,
		.trace = passage->trace,
		.trans = &parked->trans,
		.hit = &parked->hit,
	};
	parked->passage.trace.attr = &parked->stream.attr;
	parked->passage.trace.sample = &parked->sample;
	return parked;
}

static void release(struct opd_unwinder *unwinder, struct opd_parked *parked)
{
	unwinder->parked_bytes -= parked->size;
	opd_image_release(parked->hit.leaf.image);
	opd_process_release(parked->hit.process);
	opd_cgroup_release(parked->hit.cgroup);
	opd_space_release(parked->space);
	free(parked);
}

/* Tries each again. Those numbered below @give_up go on whether or not they are finished. */
static void retry_parked(struct opd_unwinder *unwinder, uint64_t give_up)
{
	size_t kept = 0;

	op_vec_each(each, &unwinder->parked) {
		struct opd_parked *parked = *each;

		if (opd_callers_find(&unwinder->callers, &parked->passage.trace) ||
		    parked->number < give_up || ++parked->rounds > MAX_ROUNDS) {
			deliver(unwinder, &parked->passage);
			release(unwinder, parked);
		} else {
			parked->wanted = unwinder->callers.wanted;
			unwinder->parked.at[kept++] = parked;
		}
	}
	unwinder->parked.count = kept;
}

/*
 * A round learns one frame, which would never do for a deep stack of new code. Its return addresses
 * are among the words that point at code, so we ask about all of those.
 */
static void want_all_code(struct opd_unwinder *unwinder, const struct opd_parked *parked)
{
	struct opd_fetcher *fetcher = &unwinder->fetcher;
	uint64_t word;

	for (size_t at = 0;
	     at + sizeof(word) <= parked->sample.stack_size && fetcher->wanted.count < MAX_GUESSES;
	     at += sizeof(word)) {
		memcpy(&word, parked->sample.stack + at, sizeof(word));

		const struct opd_map *map = opd_space_find(parked->space, word - 1);

		if (map && map->executable &&
		    !opd_rules_find(&unwinder->rules, opd_map_place(map, word - 1)) &&
		    op_vec_push(&fetcher->wanted, opd_map_place(map, word - 1)) < 0)
			return;
	}
}

static void guess_ahead(struct opd_unwinder *unwinder)
{
	struct opd_place last = { 0 };

	op_vec_each(each, &unwinder->parked) {
		const struct opd_parked *parked = *each;

		if (parked->rounds != ROUNDS_BEFORE_SCAN ||
		    (parked->wanted.image == last.image && parked->wanted.offset == last.offset))
			continue;
		last = parked->wanted;
		want_all_code(unwinder, parked);
	}
}

static void start_round(struct opd_unwinder *unwinder)
{
	struct opd_fetcher *fetcher = &unwinder->fetcher;

	if (fetcher->worker.is_busy || !unwinder->parked.count)
		return;
	fetcher->wanted.count = 0;
	if (op_vec_reserve(&fetcher->wanted, unwinder->parked.count) == 0) {
		op_vec_each(parked, &unwinder->parked)
			fetcher->wanted.at[fetcher->wanted.count++] = (*parked)->wanted;
		guess_ahead(unwinder);
		if (opd_fetcher_start(fetcher) == 0)
			return;
	}
	retry_parked(unwinder, UINT64_MAX);
}

static bool has_older(const struct opd_unwinder *unwinder, uint64_t number)
{
	return unwinder->parked.count && unwinder->parked.at[0]->number < number;
}

/* A hurry is ended by the timer alone, so that @hurried never runs inside a drain or a sync. */
static void plan_round(struct opd_unwinder *unwinder)
{
	if (unwinder->parked_bytes > ROUND_BYTES || has_older(unwinder, unwinder->awaited)) {
		start_round(unwinder);
	} else if (unwinder->parked.count && !unwinder->is_round_planned) {
		opd_timer_set(&unwinder->delay, ROUND_DELAY, 0);
		unwinder->is_round_planned = true;
	}
	if (unwinder->awaited && !has_older(unwinder, unwinder->awaited))
		opd_timer_set(&unwinder->delay, 1, 0);
}

static void on_delay_over(struct opd_timer *timer)
{
	struct opd_unwinder *unwinder = op_container_of(timer, struct opd_unwinder, delay);

	unwinder->is_round_planned = false;
	start_round(unwinder);
	if (unwinder->awaited) {
		unwinder->awaited = 0;
		unwinder->hurried(unwinder);
	}
}

static void on_fetched(struct opd_fetcher *fetcher)
{
	struct opd_unwinder *unwinder = op_container_of(fetcher, struct opd_unwinder, fetcher);

	retry_parked(unwinder, 0);
	plan_round(unwinder);
}

int opd_unwinder_open(struct opd_unwinder *unwinder, struct opd_images *images, unsigned int depth,
		      struct opd_loop *loop, struct op_error *err)
{
	unwinder->callers.rules = unwinder->fetcher.rules = &unwinder->rules;
	unwinder->callers.machine = opimg_native_machine();
	unwinder->callers.max_depth = OP_MIN(depth, OP_MAX_CALLGRAPH);
	unwinder->fetcher.fetched = on_fetched;
	if (opd_rules_init(&unwinder->rules, images, err) < 0)
		return op_failure(err->code);
	if (!depth || !loop)
		return 0;
	unwinder->loop = loop;
	return opd_timer_open(&unwinder->delay, loop, on_delay_over, err)
		       ?: opd_fetcher_open(&unwinder->fetcher, loop, images->log, err);
}

void opd_unwinder_close(struct opd_unwinder *unwinder)
{
	if (unwinder->loop)
		opd_timer_close(&unwinder->delay, unwinder->loop);
	opd_fetcher_close(&unwinder->fetcher);
	op_vec_each(parked, &unwinder->parked)
		release(unwinder, *parked);
	op_vec_free(&unwinder->parked);
	opd_rules_free(&unwinder->rules);
}

static bool park(struct opd_unwinder *unwinder, const struct opd_passage *passage)
{
	struct opd_parked *parked = NULL;

	if (!unwinder->loop || unwinder->parked_bytes > MAX_PARKED_BYTES ||
	    op_vec_reserve(&unwinder->parked, 1) < 0 || !(parked = make_copy(passage)))
		return false;
	/* Holding a space makes its process copy it at the next mmap. */
	if (parked->space &&
	    (!unwinder->parked.count ||
	     unwinder->parked.at[unwinder->parked.count - 1]->space != parked->space))
		parked->size += parked->space->room * sizeof(struct opd_map);
	parked->number = unwinder->nr_ever_parked++;
	parked->wanted = unwinder->callers.wanted;
	unwinder->parked.at[unwinder->parked.count++] = parked;
	unwinder->parked_bytes += parked->size;
	unwinder->most_parked_bytes = OP_MAX(unwinder->most_parked_bytes, unwinder->parked_bytes);
	plan_round(unwinder);
	return true;
}

/* No loop runs while a recording is read, and a recording can wait. */
static void keep_up(struct opd_unwinder *unwinder)
{
	struct opd_worker *worker = &unwinder->fetcher.worker;

	if (++unwinder->nr_since_look % LOOK_EVERY == 0 && opd_worker_poll(worker, 0))
		opd_worker_wait(worker);
	while (unwinder->parked_bytes > 2 * ROUND_BYTES)
		opd_worker_wait(worker);
}

void opd_unwinder_submit(struct opd_unwinder *unwinder, const struct opd_passage *passage)
{
	if (opd_callers_find(&unwinder->callers, &passage->trace) || !park(unwinder, passage))
		deliver(unwinder, passage);
	if (unwinder->parked.count && !unwinder->rules.images->is_live)
		keep_up(unwinder);
}

void opd_unwinder_finish(struct opd_unwinder *unwinder)
{
	for (start_round(unwinder); unwinder->fetcher.worker.is_busy; start_round(unwinder))
		opd_worker_wait(&unwinder->fetcher.worker);
}

void opd_unwinder_settle(struct opd_unwinder *unwinder, void (*meanwhile)(void *arg), void *arg)
{
	const uint64_t end = unwinder->nr_ever_parked, deadline = op_now() + SETTLE_FOR;

	while (has_older(unwinder, end)) {
		start_round(unwinder);
		if (op_now() > deadline)
			retry_parked(unwinder, end);
		else if (opd_worker_poll(&unwinder->fetcher.worker, SETTLE_SLICE_MS))
			opd_worker_wait(&unwinder->fetcher.worker);
		meanwhile(arg);
	}
}

void opd_unwinder_hurry(struct opd_unwinder *unwinder)
{
	if (unwinder->awaited)
		return;
	if (!unwinder->parked.count) {
		unwinder->hurried(unwinder);
		return;
	}
	unwinder->awaited = unwinder->nr_ever_parked;
	unwinder->is_round_planned = true;
	opd_timer_set(&unwinder->delay, HURRY_FOR, 0);
	plan_round(unwinder);
}

/* What was allocated meanwhile lies above the copies, so free() alone gives nothing back. */
void opd_unwinder_trim(struct opd_unwinder *unwinder)
{
	if (unwinder->most_parked_bytes - unwinder->parked_bytes < TRIM_ABOVE)
		return;
	malloc_trim(0);
	unwinder->most_parked_bytes = unwinder->parked_bytes;
}
