#include "store.h"

#include <opscope/table.h>
#include <opscope/text.h>

#include "tables.h"

struct gpu_process {
	uint32_t pid, site;
};

struct imported {
	uint64_t pid;
	struct gpu_process *process;
};

struct gpu_store {
	struct opd_host *host;
	int tables[GPU_NR_KINDS];
	struct op_table imported;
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

void gpu_store_free(struct gpu_store *store)
{
	if (!store)
		return;
	op_table_each(struct imported, imported, &store->imported)
		free(imported->process);
	op_table_free(&store->imported);
	free(store);
}

struct gpu_process *gpu_store_process(struct gpu_store *store, uint32_t pid, const char *app)
{
	const struct opd_stack alone = { .size = sizeof(alone), .app = app };
	struct imported *imported = op_table_get(&store->imported, &(uint64_t){ pid });

	if (!imported || imported->process)
		return imported ? imported->process : NULL;
	imported->process = malloc(sizeof(*imported->process));
	if (imported->process)
		*imported->process =
			(struct gpu_process){ pid, store->host->hold_stack(store->host, &alone) };
	return imported->process;
}

#define U(number) ((union opd_value){ .u = (number) })
#define T(string) ((union opd_value){ .text = (string) ?: "" })
#define EMIT(...)                                            \
	host->emit_span(host, store->tables[r->kind], &span, \
			(const union opd_value[]){ __VA_ARGS__ })

bool gpu_store_add(struct gpu_store *store, struct gpu_process *process, const struct gpu_record *r)
{
	struct opd_host *host = store->host;
	const struct opd_span span = { sizeof(span), r->start, r->end,
				       process->pid, r->tid,   r->correlation };
	const uint64_t delay =
		r->queued && r->queued <= r->start ? r->start - r->queued : GPU_UNKNOWN;

	if (r->end < r->start)
		return false;
	switch (r->kind) {
	case GPU_DRIVER_API:
	case GPU_RUNTIME_API:
	case GPU_MARKER:
		EMIT(T(r->name), T(r->operation));
		break;
	case GPU_COPY:
		EMIT(T(r->operation), U(r->device), U(r->source), U(r->queue), U(r->bytes),
		     U(delay), U(process->site));
		break;
	case GPU_KERNEL: {
		const char *given = r->name ?: "";
		OP_AUTO_FREE char *name =
			strndup(given, strlen(given) - (op_ends_with(given, ".kd") ? 3 : 0));
		const uint32_t leaf = host->hold_named_site(host, process->site, GPU_IMAGE, name);

		host->count_site(host, leaf, 0, 1, r->end - r->start);
		host->release_site(host, leaf);
		EMIT(T(name), U(r->device), U(r->queue), U(delay), U(process->site), U(r->grid[0]),
		     U(r->grid[1]), U(r->grid[2]), U(r->workgroup[0]), U(r->workgroup[1]),
		     U(r->workgroup[2]), U(r->private_bytes), U(r->group_bytes));
		break;
	}
	case GPU_MIGRATION:
		EMIT(T(r->operation), U(r->device), U(r->source), U(r->address), U(r->bytes));
		break;
	case GPU_SCRATCH:
	case GPU_SCHEDULING:
		EMIT(T(r->operation), U(r->device), U(r->queue), U(r->bytes));
		break;
	case GPU_CODE:
		EMIT(T(r->operation), T(r->name), U(r->device), U(r->id), U(r->address),
		     U(r->bytes));
		break;
	default:
		EMIT(U(r->id));
	}
	return true;
}
