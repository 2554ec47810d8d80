/* The names of statuses, kinds and operations. */
#include "libopagent/trace_private.h"

#define NR_DOMAINS 256U
#define NR_CALLS 65536U

/* Some of the names may be NULL. */
struct names {
	const char *const *names;
	size_t count;
};

#define NAMES(...)                                                                     \
	{                                                                              \
		(const char *const[]){ NULL, __VA_ARGS__ },                            \
			sizeof((const char *[]){ NULL, __VA_ARGS__ }) / sizeof(char *) \
	}

static const struct {
	const char *name;
	struct names operations;
} kinds[NR_KINDS] = {
	[OPTRACE_KIND_DRIVER_API] = { .name = "driver-api" },
	[OPTRACE_KIND_RUNTIME_API] = { .name = "runtime-api" },
	[OPTRACE_KIND_MARKER] = { "marker", NAMES("instant", "range", "span") },
	[OPTRACE_KIND_MEMORY_COPY] = { "memory-copy",
				       NAMES("host-to-host", "host-to-device", "device-to-host",
					     "device-to-device", "fill", "map", "unmap", "other") },
	[OPTRACE_KIND_KERNEL_DISPATCH] = { "kernel-dispatch", NAMES("complete") },
	[OPTRACE_KIND_PAGE_MIGRATION] = { "page-migration", NAMES("move", "fault", "unmap") },
	[OPTRACE_KIND_SCRATCH_MEMORY] = { "scratch-memory", NAMES("allocate", "free", "reclaim") },
	[OPTRACE_KIND_QUEUE_SCHEDULING] = { "queue-scheduling", NAMES("evicted", "waiting") },
	[OPTRACE_KIND_CODE_OBJECT] = { "code-object", NAMES("load", "unload", "kernel") },
	[OPTRACE_KIND_EXTERNAL_CORRELATION] = { "external-correlation",
						NAMES("pushed", "requested", "runtime") },
};

/* An entry is set once, its count last. */
static struct names calls[OPTRACE_KIND_RUNTIME_API + 1][NR_DOMAINS];

const char *optrace_status_text(enum optrace_status status)
{
	static const char *const texts[] = {
		[OPTRACE_OK] = "success",
		[OPTRACE_INVALID_ARGUMENT] = "invalid argument",
		[OPTRACE_KIND_NOT_FOUND] = "no such kind of record",
		[OPTRACE_OPERATION_NOT_FOUND] = "no such operation",
		[OPTRACE_NOT_IMPLEMENTED] = "not implemented",
		[OPTRACE_CLIENT_NOT_FOUND] = "no such tool",
		[OPTRACE_CONTEXT_NOT_FOUND] = "no such context",
		[OPTRACE_BUFFER_NOT_FOUND] = "no such buffer",
		[OPTRACE_ALREADY_CONFIGURED] = "already configured",
		[OPTRACE_CONTEXT_STARTED] = "the context must be stopped first",
		[OPTRACE_BUSY] = "not possible from this callback",
		[OPTRACE_NO_RESOURCES] = "out of memory or threads, or past a limit",
		[OPTRACE_DECLINED] = "the tool declined",
		[OPTRACE_FINALIZED] = "the tool has been finalized",
	};

	return (size_t)status < OP_COUNT_OF(texts) ? texts[status] : "unknown status";
}

static bool is_api(uint32_t kind)
{
	return kind == OPTRACE_KIND_DRIVER_API || kind == OPTRACE_KIND_RUNTIME_API;
}

/* The operations of other kinds than the APIs are in domain 0. NULL if there are no names. */
static const struct names *names_of(uint32_t kind, uint32_t domain)
{
	if (!is_api(kind))
		return domain ? NULL : &kinds[kind].operations;
	return domain < NR_DOMAINS && LOAD(calls[kind][domain].count) ? &calls[kind][domain] : NULL;
}

static const char *find(uint32_t kind, uint32_t operation)
{
	const struct names *names = names_of(kind, operation / NR_CALLS);
	const uint32_t number = operation % NR_CALLS;

	return names && number < names->count ? names->names[number] : NULL;
}

static enum optrace_status check_named(uint32_t kind)
{
	if (!is_kind(kind))
		return OPTRACE_KIND_NOT_FOUND;
	for (uint32_t domain = 0; domain < NR_DOMAINS; domain++)
		if (names_of(kind, domain))
			return OPTRACE_OK;
	return OPTRACE_NOT_IMPLEMENTED;
}

/* A tool may ask for the calls of a back end that has yet to start. */
bool trace_may_exist(uint32_t kind, uint32_t operation)
{
	const uint32_t domain = operation / NR_CALLS;

	return find(kind, operation) ||
	       (is_api(kind) && domain && domain < NR_DOMAINS && !names_of(kind, domain));
}

const char *trace_default_name(const struct optrace_record *record)
{
	return (is_api(record->kind) ? find(record->kind, record->operation) : NULL) ?: "";
}

enum optrace_status optrace_name_calls(uint32_t kind, uint32_t domain, const char *const *names,
				       size_t count)
{
	const int saved = errno;

	if (!is_kind(kind))
		return OPTRACE_KIND_NOT_FOUND;
	if (!is_api(kind) || !domain || domain >= NR_DOMAINS || !names || !count ||
	    count > NR_CALLS)
		return OPTRACE_INVALID_ARGUMENT;
	trace_keep_loaded(names);
	pthread_mutex_lock(&trace_tables);

	struct names *entry = &calls[kind][domain];

	if (!entry->count) {
		entry->names = names;
		STORE(entry->count, count);
	}
	pthread_mutex_unlock(&trace_tables);
	errno = saved;
	return entry->names == names ? OPTRACE_OK : OPTRACE_ALREADY_CONFIGURED;
}

enum optrace_status optrace_kind_name(uint32_t kind, const char **name)
{
	if (!name)
		return OPTRACE_INVALID_ARGUMENT;
	*name = is_kind(kind) ? kinds[kind].name : NULL;
	return *name ? OPTRACE_OK : OPTRACE_KIND_NOT_FOUND;
}

enum optrace_status optrace_each_kind(int (*visit)(uint32_t kind, void *data), void *data)
{
	if (!visit)
		return OPTRACE_INVALID_ARGUMENT;
	for (uint32_t kind = 1; is_kind(kind); kind++)
		if (visit(kind, data))
			break;
	return OPTRACE_OK;
}

enum optrace_status optrace_operation_name(uint32_t kind, uint32_t operation, const char **name)
{
	if (!name)
		return OPTRACE_INVALID_ARGUMENT;
	*name = is_kind(kind) ? find(kind, operation) : NULL;
	return *name ? OPTRACE_OK : check_named(kind) ?: OPTRACE_OPERATION_NOT_FOUND;
}

enum optrace_status
optrace_each_operation(uint32_t kind, int (*visit)(uint32_t kind, uint32_t operation, void *data),
		       void *data)
{
	const enum optrace_status status = visit ? check_named(kind) : OPTRACE_INVALID_ARGUMENT;

	for (uint32_t domain = 0; !status && domain < NR_DOMAINS; domain++) {
		const struct names *names = names_of(kind, domain);

		for (uint32_t n = 0; names && n < names->count; n++)
			if (names->names[n] && visit(kind, OPTRACE_CALL(domain, n), data))
				return OPTRACE_OK;
	}
	return status;
}
