/* Makes a record of a row from any format, and stores it unless an earlier file had it. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <strings.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "import_reader.h"

#define MAX_BAD_ROWS_NAMED 5
#define MAX_OPERATION 64
#define PREVIEW_WORDS ((size_t)1 << 20) /* touched only as far as correlations count */

#define KIND_OTHER GPU_NR_KINDS

struct seen_record {
	uint64_t digest;
	uint32_t file;
};

struct thread {
	uint32_t tid, pid;
};

void import_rows_init(struct gpu_import *import)
{
	import->seen = OP_MAP(struct seen_record, file);
	import->threads = OP_MAP(struct thread, pid);
}

void import_rows_free(struct gpu_import *import)
{
	op_table_free(&import->seen);
	op_table_free(&import->threads);
	op_vec_free(&import->name);
	free(import->preview.correlations);
}

int import_begin_preview(struct gpu_import *import, struct op_error *err)
{
	import->preview.is_running = true;
	import->preview.correlations = calloc(PREVIEW_WORDS, sizeof(uint64_t));
	return import->preview.correlations ? 0 : op_nomem(err);
}

static uint64_t *word_of(const struct import_preview *preview, uint64_t correlation)
{
	return &preview->correlations[correlation / 64 % PREVIEW_WORDS];
}

static void note(struct import_preview *preview, unsigned int kind, uint64_t correlation)
{
	preview->kinds |= 1U << kind;
	*word_of(preview, correlation) |= UINT64_C(1) << correlation % 64;
}

static bool launches_nothing(const struct gpu_import *import, uint64_t correlation)
{
	return import->preview.correlations &&
	       import->files.at[import->current].form == IMPORT_CALLS_CSV &&
	       !(*word_of(&import->preview, correlation) >> correlation % 64 & 1);
}

static bool may_come_again(const struct gpu_import *import, unsigned int kind)
{
	const uint32_t next = import->current + 1;

	return next < import->nr_traces &&
	       (!import->preview.correlations || next < import->preview.nr_unseen ||
		import->preview.kinds >> kind & 1);
}

void import_row_init(struct import_row *row)
{
	*row = (struct import_row){ 0 };
	for (size_t i = 0; i < IMPORT_NR_NUMBERS; i++)
		row->numbers[i] = GPU_UNKNOWN;
}

void import_row_set_text(struct import_row *row, enum import_field field, const char *text)
{
	*(field == IMPORT_DOMAIN ? &row->domain
	  : field == IMPORT_NAME ? &row->name
				 : &row->operation) = text;
}

void import_notice(struct gpu_import *import, const char *fmt, ...)
{
	struct opd_host *host = import->gpu->host;
	char text[512];
	va_list args;

	if (import->preview.is_running)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	host->log(host, "%s: %s", import_file_name(&import->files.at[import->current]), text);
}

void import_bad_row(struct gpu_import *import, const char *place, uint64_t number, const char *fmt,
		    ...)
{
	char text[256];
	va_list args;

	import->tally.rows++;
	if (++import->tally.bad > MAX_BAD_ROWS_NAMED)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	import_notice(import, "%s %" PRIu64 ": %s", place, number, text);
}

static const char *after(const char *text, const char *prefix)
{
	const size_t size = strlen(prefix);

	return strncasecmp(text, prefix, size) ? text : text + size;
}

static unsigned int find_kind(const char *domain)
{
	static const struct {
		const char *prefix;
		unsigned int kind;
	} domains[] = {
		{ "KERNEL_DISPATCH", GPU_KERNEL }, { "HSA_", GPU_DRIVER_API },
		{ "MARKER_CORE", GPU_MARKER },	   { "MEMORY_COPY", GPU_COPY },

		{ "SCRATCH_MEMORY", GPU_SCRATCH }, { "KFD_PAGE_", GPU_MIGRATION },
		{ "KFD_QUEUE", GPU_SCHEDULING },   { IMPORT_CODE_DOMAIN, GPU_CODE },
	};

	for (size_t i = 0; i < OP_COUNT_OF(domains); i++)
		if (after(domain, domains[i].prefix) != domain)
			return domains[i].kind;
	/* HIP, RCCL, rocDecode, and whatever library comes next. */
	return strcasestr(domain, "_API") ? GPU_RUNTIME_API : KIND_OTHER;
}

static bool is_call(unsigned int kind)
{
	return kind == GPU_DRIVER_API || kind == GPU_RUNTIME_API || kind == GPU_MARKER;
}

/* Both MEMORY_COPY_HOST_TO_DEVICE and CopyHostToDevice give host-to-device. */
static const char *spell_operation(char to[MAX_OPERATION], const struct import_row *row)
{
	const char *from = after(row->operation ?: row->name ?: "", "ROCPROFILER_");
	size_t size = 0;

	from = after(after(after(from, row->domain), "_"), "Copy");
	for (; *from && size + 2 < MAX_OPERATION; from++) {
		if (size && isupper((unsigned char)*from) && islower((unsigned char)from[-1]))
			to[size++] = '-';
		to[size++] = (char)(*from == '_' ? '-' : tolower((unsigned char)*from));
	}
	to[size] = '\0';
	return to;
}

/* What the kernel's driver calls an operation is the cause of one. */
static void set_operation(struct gpu_record *record, const struct import_row *row,
			  const char *operation)
{
	record->operation = operation;
	if (record->kind == GPU_MIGRATION) {
		record->operation = strcasestr(row->domain, "FAULT") ? "fault" : "migrate";
		record->name = operation;
	} else if (record->kind == GPU_SCHEDULING) {
		record->operation = GPU_EVICTED;
		record->name = after(operation, "evict-");
	}
}

/* rocprof keeps the descriptor's suffix, and in its databases the quotes of its CSV. */
static const char *tidy_kernel_name(struct gpu_import *import, const char *name)
{
	static const char *const suffixes[] = { " [clone .kd]", " (.kd)", ".kd" };
	const bool is_quoted = name[0] == '"' && name[1] && op_ends_with(name, "\"");
	size_t size = strlen(name) - (is_quoted ? 2 : 0);

	if (op_vec_reserve(&import->name, size + 1) < 0)
		return NULL;

	char *tidy = memcpy(import->name.at, name + is_quoted, size);

	tidy[size] = '\0';
	tidy = op_trim(tidy);
	size = strlen(tidy);
	for (size_t i = 0; i < OP_COUNT_OF(suffixes); i++)
		if (op_ends_with(tidy, suffixes[i]))
			tidy[size -= strlen(suffixes[i])] = '\0';
	return tidy;
}

static uint64_t number_or(const struct import_row *row, unsigned int field, uint64_t otherwise)
{
	return row->numbers[field] == GPU_UNKNOWN ? otherwise : row->numbers[field];
}

static uint32_t small_or(const struct import_row *row, unsigned int field, uint32_t otherwise)
{
	return (uint32_t)OP_MIN(number_or(row, field, otherwise), UINT32_MAX);
}

static void take_numbers(struct gpu_record *record, const struct import_row *row)
{
	record->tid = small_or(row, IMPORT_TID, 0);
	record->start = row->numbers[IMPORT_START];
	record->end = row->numbers[IMPORT_END];
	record->queued = number_or(row, IMPORT_QUEUED, 0);
	record->correlation = number_or(row, IMPORT_CORRELATION, 0);
	record->device = row->numbers[IMPORT_DEVICE];
	record->source = row->numbers[IMPORT_SOURCE];
	record->queue = row->numbers[IMPORT_QUEUE];
	record->bytes = row->numbers[IMPORT_BYTES];
	record->address = number_or(row, IMPORT_ADDRESS, 0);
	record->id = number_or(row, IMPORT_OBJECT, 0);
	record->private_bytes = small_or(row, IMPORT_PRIVATE, 0);
	record->group_bytes = small_or(row, IMPORT_GROUP, 0);
	for (unsigned int i = 0; i < 3; i++) {
		record->grid[i] = small_or(row, IMPORT_GRID + i, i ? !!record->grid[0] : 0);
		record->workgroup[i] =
			small_or(row, IMPORT_WORKGROUP + i, i ? !!record->workgroup[0] : 0);
	}
}

/* Of only what every form of a record has. */
static uint64_t digest_of(const struct gpu_record *record)
{
	const uint64_t parts[] = {
		record->kind,
		record->start,
		record->end,
		record->kind == GPU_SCRATCH ? 0 : record->correlation,
		is_call(record->kind) ? record->tid : record->device,
		record->kind == GPU_CODE ? record->address : 0,
	};
	uint64_t digest = 0;

	for (size_t i = 0; i < OP_COUNT_OF(parts); i++) {
		digest = (digest ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
		digest ^= digest >> 29;
	}
	return digest;
}

/* Gives 1 if an earlier file had the record. */
static int check_repeat(struct gpu_import *import, const struct gpu_record *record)
{
	const uint64_t digest = digest_of(record);
	struct seen_record *seen = op_table_find(&import->seen, &digest);

	if (seen && seen->file != import->current) {
		import->tally.repeated++;
		import->tally.repeated_from = seen->file;
		return 1;
	}
	if (seen || !may_come_again(import, record->kind))
		return 0;
	if (!(seen = op_table_get(&import->seen, &digest)))
		return -ENOMEM;
	seen->file = import->current;
	return 0;
}

/* In CSV only calls have a pid. Other rows get that of their thread, or else of their run. */
static int find_pid(struct gpu_import *import, const struct import_row *row, uint32_t tid,
		    uint32_t *pid)
{
	struct thread *thread = op_table_get(&import->threads, &tid);

	if (!thread)
		return -ENOMEM;
	*pid = small_or(row, IMPORT_PID, thread->pid ?: import->run_pid ?: tid);
	if (tid)
		thread->pid = *pid;
	if (!import->run_pid || row->numbers[IMPORT_PID] != GPU_UNKNOWN)
		import->run_pid = *pid;
	return 0;
}

static int store(struct gpu_import *import, const struct import_row *row,
		 const struct gpu_record *record)
{
	struct gpu_store *to = import->gpu->store;
	const char *command = row->app && *row->app ? row->app : NULL;
	char app[PATH_MAX];
	uint32_t pid;
	int rc = find_pid(import, row, record->tid, &pid) ?: check_repeat(import, record);

	if (rc)
		return OP_MIN(rc, 0);
	if (command) {
		const size_t size = OP_MIN(strcspn(command, " "), sizeof(app) - 1);

		*(char *)mempcpy(app, command, size) = '\0';
	}

	struct gpu_process *process = gpu_store_process(to, pid, command ? app : import->run_name);
	struct gpu_record external = GPU_RECORD(GPU_CORRELATION);

	if (!process)
		return -ENOMEM;
	gpu_store_add(to, process, record);
	if ((external.id = number_or(row, IMPORT_EXTERNAL, 0))) {
		external.tid = record->tid;
		external.start = external.end = record->start;
		external.correlation = record->correlation;
		gpu_store_add(to, process, &external);
	}
	return 0;
}

static const char *find_fault(const struct gpu_record *record)
{
	if (record->start >= GPU_UNKNOWN || record->end >= GPU_UNKNOWN || !record->start)
		return "it lacks a start or an end";
	if (record->end < record->start)
		return "it ends before it starts";
	if ((is_call(record->kind) && record->kind != GPU_MARKER) || record->kind == GPU_KERNEL)
		return record->name && *record->name ? NULL : "it has no name";
	return NULL;
}

int import_add_row(struct gpu_import *import, const struct import_row *row, const char *place,
		   uint64_t number, struct op_error *err)
{
	struct import_tally *tally = &import->tally;
	const unsigned int kind = find_kind(row->domain ?: "");
	struct gpu_record record = GPU_RECORD((enum gpu_kind)kind);
	char operation[MAX_OPERATION];

	if (import->preview.is_running) {
		note(&import->preview, kind, row->numbers[IMPORT_CORRELATION]);
		return 0;
	}
	if (!row->domain || !*row->domain) {
		import_bad_row(import, place, number, "it does not say of what kind it is");
		return 0;
	}
	if (kind == KIND_OTHER) {
		tally->rows++;
		if (!tally->others++)
			op_copy_text(tally->other_kind, sizeof(tally->other_kind), row->domain);
		return 0;
	}
	take_numbers(&record, row);
	record.name = row->name;
	record.launches_nothing = launches_nothing(import, record.correlation);
	if (kind == GPU_CODE && (record.start = record.end = tally->first_time) == GPU_UNKNOWN)
		return 0;

	const char *fault = find_fault(&record);

	if (fault) {
		import_bad_row(import, place, number, "%s", fault);
		return 0;
	}
	tally->rows++;
	tally->first_time = OP_MIN(tally->first_time, record.start);
	if (kind == GPU_KERNEL && !(record.name = tidy_kernel_name(import, row->name)))
		return op_nomem(err);
	if (kind == GPU_MARKER)
		record.operation = "roctx";
	if (kind != GPU_KERNEL && !is_call(kind))
		set_operation(&record, row, spell_operation(operation, row));
	return store(import, row, &record) < 0 ? op_nomem(err) : 0;
}
