#include "store.h"

#include <opscope/vec.h>

#include "launches.h"
#include "tables.h"

/* Launches in a generation. Files give all of theirs first; a live one's work follows soon. */
#define IMPORTED_LAUNCHES ((size_t)4 << 20) /* for all processes, like the next */
#define LIVE_LAUNCHES ((size_t)1 << 20)
#define MOST_LIVE_LAUNCHES ((size_t)64 << 10) /* for one, like the next */
#define FEWEST_LAUNCHES ((size_t)256)
#define MAX_IMPORTED 65536 /* processes */
#define DESCRIPTOR ".kd"   /* ends the name of an AMD kernel's symbol */

struct gpu_process {
	uint32_t pid;
	uint32_t site;		 /* in an import, the program alone */
	struct opd_agent *agent; /* NULL in an import */
	struct gpu_launches launches;
};

struct imported {
	uint64_t pid;

	struct gpu_process *process;
};

struct gpu_store {
	struct opd_host *host;
	int tables[GPU_NR_KINDS];
	struct op_table imported;
	OP_VEC(struct gpu_process *) live;
	size_t room; /* for each process's launches */
	OP_VEC(char) name;
	struct gpu_totals totals;
};

int gpu_store_create(struct gpu_store **result, struct opd_host *host, struct op_error *err)
{
	struct gpu_store *store = *result = calloc(1, sizeof(*store));

	if (!store)
		return op_nomem(err);
	store->host = host;
	store->imported = OP_MAP(struct imported, process);
	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++) {
		store->tables[kind] = host->declare_table(host, &gpu_tables[kind], err);
		if (store->tables[kind] < 0)
			return store->tables[kind];
	}
	return host->declare_event(host, 0, 1, err);
}

static struct gpu_process *new_process(uint32_t pid, struct opd_agent *agent)
{
	struct gpu_process *process = malloc(sizeof(*process));

	if (process)
		*process = (struct gpu_process){ .pid = pid, .agent = agent };
	return process;
}

static void free_process(struct gpu_process *process)
{
	if (process)
		gpu_launches_free(&process->launches);
	free(process);
}

void gpu_store_free(struct gpu_store *store)
{
	if (!store)
		return;
	op_table_each(struct imported, imported, &store->imported)
		free_process(imported->process);
	op_vec_each(process, &store->live)
		free_process(*process);
	op_table_free(&store->imported);
	op_vec_free(&store->live);
	op_vec_free(&store->name);
	free(store);
}

const struct gpu_totals *gpu_store_totals(const struct gpu_store *store)
{
	return &store->totals;
}

struct gpu_process *gpu_store_process(struct gpu_store *store, uint32_t pid, const char *app)
{
	const struct opd_stack alone = { .size = sizeof(alone), .app = app ?: "[unknown]" };
	const uint64_t key = pid;
	struct imported *imported = store->imported.count < MAX_IMPORTED
					    ? op_table_get(&store->imported, &key)
					    : op_table_find(&store->imported, &key);

	if (imported && !imported->process && (imported->process = new_process(pid, NULL))) {
		imported->process->site = store->host->hold_stack(store->host, &alone);
		store->room = OP_MAX(IMPORTED_LAUNCHES / store->imported.count, FEWEST_LAUNCHES);
	}
	return imported ? imported->process : NULL;
}

/* Each process has a share of its own, so that one cannot crowd out another's launches. */
static void share_out(struct gpu_store *store)
{
	const size_t share = LIVE_LAUNCHES / OP_MAX(store->live.count, 1);

	store->room = OP_MAX(OP_MIN(share, MOST_LIVE_LAUNCHES), FEWEST_LAUNCHES);
	op_vec_each(process, &store->live)
		if (gpu_launches_room(&(*process)->launches) > 16 * store->room)
			gpu_launches_free(&(*process)->launches);
}

struct gpu_process *gpu_store_begin(struct gpu_store *store, struct opd_agent *agent)
{
	struct gpu_process *process =
		op_vec_reserve(&store->live, 1) < 0 ? NULL : new_process(agent->pid, agent);

	if (process) {
		store->live.at[store->live.count++] = process;
		share_out(store);
	}
	return process;
}

void gpu_store_end(struct gpu_store *store, struct gpu_process *process)
{
	struct gpu_process **place = store->live.at;

	while (*place != process)
		place++;
	op_vec_remove(&store->live, place);
	free_process(process);
	share_out(store);
}

void gpu_store_launch(struct gpu_store *store, struct gpu_process *process, uint64_t correlation,
		      uint64_t stack)
{
	if (correlation)
		gpu_launches_add(
			&process->launches,
			&(struct gpu_launch){ .correlation = correlation, .origin = stack },
			store->room);
}

/* An import has no stacks, so the call stands in for one. Its site is held to the end. */
static void remember_call(struct gpu_store *store, struct gpu_process *process,
			  const struct gpu_record *call)
{
	const char *image = call->kind == GPU_MARKER ? GPU_MARKER_IMAGE : GPU_API_IMAGE;
	const uint32_t site =
		store->host->hold_named_site(store->host, process->site, image, call->name);
	const struct gpu_launch launch = { call->correlation, site ?: process->site,
					   call->kind == GPU_MARKER ? 0 : call->start, call->tid };

	gpu_launches_add(&process->launches, &launch, store->room);
}

/* What is known of how some device work came about. */
struct origin {
	uint32_t site, tid;
	uint64_t delay;
};

static struct origin origin_of(struct gpu_store *store, struct gpu_process *process,
			       const struct gpu_record *work)
{
	const struct gpu_launch unseen = { .origin = process->site };
	const struct gpu_launch *launch =
		gpu_launches_find(&process->launches, work->correlation) ?: &unseen;
	const uint64_t queued = work->queued ?: launch->time;
	struct origin origin = { (uint32_t)launch->origin, work->tid ?: launch->tid,
				 queued && queued <= work->start ? work->start - queued
								 : GPU_UNKNOWN };

	if (process->agent)
		origin.site = store->host->agent_site(store->host, process->agent, launch->origin,
						      origin.tid);
	store->totals.without_launch += launch == &unseen && work->kind == GPU_KERNEL;
	return origin;
}

/* It lasts until the next call. */
static const char *kernel_name(struct gpu_store *store, const char *name)
{
	const size_t size = name ? strlen(name) : 0, kept = size - strlen(DESCRIPTOR);

	if (!size)
		return "[unnamed kernel]";
	if (size <= strlen(DESCRIPTOR) || strcmp(name + kept, DESCRIPTOR) != 0 ||
	    op_vec_reserve(&store->name, size) < 0)
		return name;
	memcpy(store->name.at, name, kept);
	store->name.at[kept] = '\0';
	return store->name.at;
}

#define NUMBER(value) ((union opd_value){ .u = (value) })
#define TEXT(value) ((union opd_value){ .text = (value) })
/* The values are in the order of tables.c. */
#define EMIT(store, kind, span, ...)                                         \
	(store)->host->emit_span((store)->host, (store)->tables[kind], span, \
				 (const union opd_value[]){ __VA_ARGS__ })

static void add_kernel(struct gpu_store *store, struct gpu_process *process, struct opd_span *span,
		       const struct gpu_record *kernel)
{
	struct opd_host *host = store->host;
	const struct origin origin = origin_of(store, process, kernel);
	const char *name = kernel_name(store, kernel->name);
	const uint32_t leaf = host->hold_named_site(host, origin.site, GPU_IMAGE, name);

	host->count_site(host, leaf ?: origin.site, 0, 1, kernel->end - kernel->start);
	host->release_site(host, leaf);
	span->tid = origin.tid;
	EMIT(store, GPU_KERNEL, span, TEXT(name), NUMBER(kernel->device), NUMBER(kernel->queue),
	     NUMBER(origin.delay), NUMBER(origin.site), NUMBER(kernel->grid[0]),
	     NUMBER(kernel->grid[1]), NUMBER(kernel->grid[2]), NUMBER(kernel->workgroup[0]),
	     NUMBER(kernel->workgroup[1]), NUMBER(kernel->workgroup[2]),
	     NUMBER(kernel->private_bytes), NUMBER(kernel->group_bytes));
}

static void add_copy(struct gpu_store *store, struct gpu_process *process, struct opd_span *span,
		     const struct gpu_record *copy)
{
	const struct origin origin = origin_of(store, process, copy);

	span->tid = origin.tid;
	EMIT(store, GPU_COPY, span, TEXT(copy->operation), NUMBER(copy->device),
	     NUMBER(copy->source), NUMBER(copy->queue), NUMBER(copy->bytes), NUMBER(origin.delay),
	     NUMBER(origin.site));
}

static void add_code(struct gpu_store *store, const struct opd_span *span,
		     const struct gpu_record *code)
{
	const bool is_symbol = code->operation && strcmp(code->operation, GPU_CODE_SYMBOL) == 0;

	EMIT(store, GPU_CODE, span, TEXT(code->operation),
	     TEXT(is_symbol ? kernel_name(store, code->name) : code->name), NUMBER(code->device),
	     NUMBER(code->id), NUMBER(code->address), NUMBER(code->bytes));
}

bool gpu_store_add(struct gpu_store *store, struct gpu_process *process,
		   const struct gpu_record *record)
{
	struct opd_span span = { sizeof(span), record->start, record->end,
				 process->pid, record->tid,   record->correlation };
	const enum gpu_kind kind = record->kind;

	if (record->end < record->start)
		return false;
	switch (kind) {
	case GPU_DRIVER_API:
	case GPU_RUNTIME_API:
	case GPU_MARKER:
		if (!process->agent && record->correlation && !record->launches_nothing)
			remember_call(store, process, record);
		EMIT(store, kind, &span, TEXT(record->name), TEXT(record->operation));
		break;
	case GPU_COPY:
		add_copy(store, process, &span, record);
		break;
	case GPU_KERNEL:
		add_kernel(store, process, &span, record);
		break;
	case GPU_MIGRATION:
		EMIT(store, kind, &span, TEXT(record->operation), NUMBER(record->device),
		     NUMBER(record->source), NUMBER(record->address), NUMBER(record->bytes),
		     TEXT(record->name));
		break;
	case GPU_SCRATCH:
		EMIT(store, kind, &span, TEXT(record->operation), NUMBER(record->device),
		     NUMBER(record->queue), NUMBER(record->bytes));
		break;
	case GPU_SCHEDULING:
		EMIT(store, kind, &span, TEXT(record->operation), NUMBER(record->device),
		     NUMBER(record->queue), TEXT(record->name));
		break;
	case GPU_CODE:
		add_code(store, &span, record);
		break;
	case GPU_CORRELATION:
		EMIT(store, kind, &span, NUMBER(record->id));
		break;
	default:
		return false;
	}
	store->totals.records[kind]++;
	return true;
}
