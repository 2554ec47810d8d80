/*
 * rocprofv3's JSON: {"rocprofiler-sdk-tool": [PROCESS...]}. A process has
 *
 *	metadata		 pid and command
 *	agents			 the node number of each handle
 *	strings.buffer_records	 by kind, its name and those of its operations
 *	strings.marker_api	 the text of each marker, by correlation
 *	code_objects, kernel_symbols
 *	buffer_records		 arrays of records, whose members are named as in the SDK
 *
 * Members may come in any order and the records can run to gigabytes, so the file is walked once
 * for the tables, once for the calls and once for the work that they launched. Only the tables and
 * one record are ever in memory.
 */
#include <dlfcn.h>

#include <opscope/pool.h>
#include <opscope/text.h>

#include "import_reader.h"
#include "import_walk.h"

#define TOP_KEY "rocprofiler-sdk-tool"

void import_sniff_json(struct import_file *file)
{
	OP_AUTO(import_walk_close) struct import_walk walk = { 0 };
	struct op_error err;

	if (import_input_open(&walk.input, file->path, &err) < 0)
		return;

	const char *head = walk.input.at;
	const size_t size = (size_t)(walk.input.end - head);

	if (!memchr(head, '{', OP_MIN(size, 64)))
		return;

	/* Chrome traces are of many makes. These two marks are rocprof's. */
	const bool is_rocprofs =
		memmem(head, size, "[{}", 3) && memmem(head, size, "sort_index", 10);

	if (!import_walk_enter(&walk, '{') || !import_walk_member(&walk))
		return;
	if (strcmp(walk.key, TOP_KEY) == 0) {
		file->form = IMPORT_JSON;
	} else if (strcmp(walk.key, "traceEvents") == 0 && is_rocprofs) {
		file->form = IMPORT_COMPANION;
		file->what = "a timeline in whole microseconds";
		file->instead = "rocprof's results.db or results.csv";
	}
}

#ifdef HAVE_JSON_C
#include <json.h>

struct json_c {
	__typeof__(json_tokener_new_ex) *tokener_new_ex;
	__typeof__(json_tokener_parse_ex) *tokener_parse_ex;
	__typeof__(json_tokener_reset) *tokener_reset;
	__typeof__(json_tokener_free) *tokener_free;
	__typeof__(json_object_put) *object_put;
	__typeof__(json_object_get_type) *object_get_type;
	__typeof__(json_object_object_get) *object_object_get;
	__typeof__(json_object_array_get_idx) *object_array_get_idx;
	__typeof__(json_object_get_string) *object_get_string;
	__typeof__(json_object_get_int64) *object_get_int64;
	__typeof__(json_object_get_uint64) *object_get_uint64;
};

enum pass {
	PASS_TABLES,
	PASS_CALLS,
	PASS_WORK,
};

/* All of a process's tables are kept in one. */
enum topic {
	TOPIC_PROCESS,
	TOPIC_AGENT,
	TOPIC_KIND,
	TOPIC_OPERATION,
	TOPIC_MARKER,
	TOPIC_KERNEL,
	TOPIC_OBJECT,
};

struct fact {
	uint32_t process, topic;
	uint64_t id;

	uint32_t text;
	bool is_used;
	uint64_t number; /* a pid, a node, a kernel's code object or a code object's agent */
	uint64_t address, bytes;
};

struct reader {
	struct gpu_import *import;
	struct json_c lib;
	struct json_tokener *tokener;
	struct import_walk walk;
	enum pass pass;
	bool has_calls;
	uint32_t process;
	struct op_table facts;
	struct op_pool texts;
	char place[80];	 /* the array being read */
	uint64_t number; /* of the element, from 1 */
	struct op_error *err;
};

typedef int visitor(struct reader *reader, struct json_object *item);

static int load_json_c(struct json_c *lib, struct op_error *err)
{
	void *library = import_load_library("libjson-c.so.5", "libjson-c5", err);

	if (!library)
		return -ENOENT;
#define FIND(function) (lib->function = dlsym(library, "json_" #function))
	if (FIND(tokener_new_ex) && FIND(tokener_parse_ex) && FIND(tokener_reset) &&
	    FIND(tokener_free) && FIND(object_put) && FIND(object_get_type) &&
	    FIND(object_object_get) && FIND(object_array_get_idx) && FIND(object_get_string) &&
	    FIND(object_get_int64) && FIND(object_get_uint64))
		return 0;
#undef FIND
	return op_fail(err, ENOTSUP, "json-c is too old; install version 0.15 or later");
}

static void close_reader(struct reader *reader)
{
	if (reader->tokener)
		reader->lib.tokener_free(reader->tokener);
	import_walk_close(&reader->walk);
	op_table_free(&reader->facts);
	op_pool_free(&reader->texts);
}

/* ---- Values. What is absent or of another type gives NULL or GPU_UNKNOWN. ---- */

static struct json_object *member(const struct reader *reader, struct json_object *object,
				  const char *key)
{
	return reader->lib.object_object_get(object, key);
}

static struct json_object *element(const struct reader *reader, struct json_object *array,
				   size_t index)
{
	if (reader->lib.object_get_type(array) != json_type_array)
		return NULL;
	return reader->lib.object_array_get_idx(array, index);
}

static const char *as_text(const struct reader *reader, struct json_object *value)
{
	if (reader->lib.object_get_type(value) != json_type_string)
		return NULL;
	return reader->lib.object_get_string(value);
}

/* A handle is an object around its number. */
static uint64_t number_at(const struct reader *reader, struct json_object *object, const char *key)
{
	struct json_object *value = member(reader, object, key);

	value = member(reader, value, "handle") ?: value;
	if (reader->lib.object_get_type(value) != json_type_int ||
	    reader->lib.object_get_int64(value) < 0)
		return GPU_UNKNOWN;
	return reader->lib.object_get_uint64(value);
}

/* ---- Tables ---- */

static struct fact *find_fact(const struct reader *reader, enum topic topic, uint64_t id)
{
	return op_table_find(&reader->facts, &(struct fact){ reader->process, topic, .id = id });
}

static const char *find_text(const struct reader *reader, enum topic topic, uint64_t id)
{
	const struct fact *fact = find_fact(reader, topic, id);

	return fact ? op_pool_text(&reader->texts, fact->text) : NULL;
}

static uint64_t find_node(const struct reader *reader, uint64_t handle)
{
	const struct fact *agent = find_fact(reader, TOPIC_AGENT, handle);

	return agent ? agent->number : GPU_UNKNOWN;
}

static int learn(struct reader *reader, struct fact fact, struct json_object *text)
{
	const int id = op_pool_add(&reader->texts, as_text(reader, text) ?: "");
	struct fact *kept;

	fact.process = reader->process;
	fact.text = (uint32_t)id;
	if (id < 0 || !(kept = op_table_get(&reader->facts, &fact)))
		return op_nomem(reader->err);
	*kept = fact;
	return 0;
}

static int learn_process(struct reader *reader, struct json_object *item)
{
	const struct fact fact = { .topic = TOPIC_PROCESS,
				   .number = number_at(reader, item, "pid") };

	return learn(reader, fact, element(reader, member(reader, item, "command"), 0));
}

static int learn_agent(struct reader *reader, struct json_object *item)
{
	const struct fact fact = { .topic = TOPIC_AGENT,
				   .id = number_at(reader, item, "id"),
				   .number = number_at(reader, item, "node_id") };

	return learn(reader, fact, NULL);
}

static uint64_t operation_id(uint64_t kind, uint64_t operation)
{
	return kind << 32 | (uint32_t)operation;
}

static int learn_kind(struct reader *reader, struct json_object *item)
{
	struct json_object *operations = member(reader, item, "operations"), *name;
	const uint64_t kind = reader->number - 1;
	int rc = learn(reader, (struct fact){ .topic = TOPIC_KIND, .id = kind },
		       member(reader, item, "kind"));

	for (size_t i = 0; rc == 0 && (name = element(reader, operations, i)); i++)
		rc = learn(reader,
			   (struct fact){ .topic = TOPIC_OPERATION, .id = operation_id(kind, i) },
			   name);
	return rc;
}

static int learn_marker(struct reader *reader, struct json_object *item)
{
	const struct fact fact = { .topic = TOPIC_MARKER, .id = number_at(reader, item, "key") };

	return learn(reader, fact, member(reader, item, "value"));
}

static int learn_kernel(struct reader *reader, struct json_object *item)
{
	const struct fact fact = { .topic = TOPIC_KERNEL,
				   .id = number_at(reader, item, "kernel_id"),
				   .number = number_at(reader, item, "code_object_id"),
				   .address = number_at(reader, item, "kernel_object"),
				   .bytes = GPU_UNKNOWN };

	return learn(reader, fact,
		     member(reader, item, "formatted_kernel_name")
			     ?: member(reader, item, "kernel_name"));
}

static int learn_object(struct reader *reader, struct json_object *item)
{
	const bool is_new = member(reader, item, "agent_id");
	const struct fact fact = { .topic = TOPIC_OBJECT,
				   .id = number_at(reader, item, "code_object_id"),
				   .number = number_at(reader, item,
						       is_new ? "agent_id" : "rocp_agent"),
				   .address = number_at(reader, item, "load_base"),
				   .bytes = number_at(reader, item, "load_size") };

	/* The array begins with a blank, so that ids can index it. */
	return fact.id ? learn(reader, fact, member(reader, item, "uri")) : 0;
}

/* ---- Records ---- */

static void start_row(const struct reader *reader, struct import_row *row, const char *domain)
{
	const struct fact *process = find_fact(reader, TOPIC_PROCESS, 0);

	import_row_init(row);
	row->domain = domain;
	row->app = find_text(reader, TOPIC_PROCESS, 0);
	row->numbers[IMPORT_PID] = process ? process->number : GPU_UNKNOWN;
}

static void take_dispatch(struct reader *reader, struct json_object *info, struct import_row *row)
{
	static const char *const axes[] = { "x", "y", "z" };
	struct fact *kernel = find_fact(reader, TOPIC_KERNEL, number_at(reader, info, "kernel_id"));
	struct json_object *grid = member(reader, info, "grid_size");
	struct json_object *workgroup = member(reader, info, "workgroup_size");

	row->name =
		kernel && kernel->text ? op_pool_text(&reader->texts, kernel->text) : "[unknown]";
	if (kernel)
		kernel->is_used = true;
	row->numbers[IMPORT_DEVICE] = find_node(reader, number_at(reader, info, "agent_id"));
	row->numbers[IMPORT_QUEUE] = number_at(reader, info, "queue_id");
	row->numbers[IMPORT_PRIVATE] = number_at(reader, info, "private_segment_size");
	row->numbers[IMPORT_GROUP] = number_at(reader, info, "group_segment_size");
	for (size_t i = 0; i < OP_COUNT_OF(axes); i++) {
		row->numbers[IMPORT_GRID + i] = number_at(reader, grid, axes[i]);
		row->numbers[IMPORT_WORKGROUP + i] = number_at(reader, workgroup, axes[i]);
	}
}

static void take_members(struct reader *reader, struct json_object *item, struct import_row *row)
{
	static const struct {
		const char *key;
		enum import_field field;
	} members[] = {
		{ "start_timestamp", IMPORT_START }, { "end_timestamp", IMPORT_END },
		{ "thread_id", IMPORT_TID },	     { "queue_id", IMPORT_QUEUE },
		{ "agent_id", IMPORT_DEVICE },	     { "dst_agent_id", IMPORT_DEVICE },
		{ "dst_agent", IMPORT_DEVICE },	     { "src_agent_id", IMPORT_SOURCE },
		{ "src_agent", IMPORT_SOURCE },	     { "bytes", IMPORT_BYTES },
		{ "allocation_size", IMPORT_BYTES }, { "address", IMPORT_ADDRESS },
		{ "start_address", IMPORT_ADDRESS },
	};
	struct json_object *correlation = member(reader, item, "correlation_id");
	const uint64_t end_address = number_at(reader, item, "end_address");
	uint64_t *numbers = row->numbers;

	for (size_t i = 0; i < OP_COUNT_OF(members); i++)
		if (numbers[members[i].field] == GPU_UNKNOWN)
			numbers[members[i].field] = number_at(reader, item, members[i].key);
	numbers[IMPORT_DEVICE] = find_node(reader, numbers[IMPORT_DEVICE]);
	numbers[IMPORT_SOURCE] = find_node(reader, numbers[IMPORT_SOURCE]);
	numbers[IMPORT_CORRELATION] = number_at(reader, correlation, "internal");
	numbers[IMPORT_EXTERNAL] = number_at(reader, correlation, "external");
	if (end_address != GPU_UNKNOWN && end_address >= numbers[IMPORT_ADDRESS])
		numbers[IMPORT_BYTES] = end_address - numbers[IMPORT_ADDRESS];
}

static int add_record(struct reader *reader, struct json_object *item)
{
	const uint64_t kind = number_at(reader, item, "kind");
	const uint64_t operation = operation_id(kind, number_at(reader, item, "operation"));
	struct json_object *dispatch = member(reader, item, "dispatch_info");
	struct import_row row;

	start_row(reader, &row, find_text(reader, TOPIC_KIND, kind));
	take_members(reader, item, &row);
	row.name = row.operation = find_text(reader, TOPIC_OPERATION, operation);
	if (dispatch)
		take_dispatch(reader, dispatch, &row);
	else if (row.domain && op_starts_with(row.domain, "MARKER_CORE"))
		row.name = find_text(reader, TOPIC_MARKER, row.numbers[IMPORT_CORRELATION])
				   ?: row.name;
	return import_add_row(reader->import, &row, reader->place, reader->number, reader->err);
}

/* Of the thousands of symbols in a framework, those that never ran are left out. */
static int add_code(struct reader *reader)
{
	op_table_each(struct fact, fact, &reader->facts) {
		const bool is_object = fact->topic == TOPIC_OBJECT;
		struct import_row row;

		if (!is_object && !fact->is_used)
			continue;
		reader->process = fact->process;
		start_row(reader, &row, IMPORT_CODE_DOMAIN);
		row.name = op_pool_text(&reader->texts, fact->text);
		row.operation = is_object ? GPU_CODE_LOAD : GPU_CODE_SYMBOL;
		row.numbers[IMPORT_OBJECT] = is_object ? fact->id : fact->number;
		row.numbers[IMPORT_DEVICE] =
			is_object ? find_node(reader, fact->number) : GPU_UNKNOWN;
		row.numbers[IMPORT_ADDRESS] = fact->address;
		row.numbers[IMPORT_BYTES] = fact->bytes;
		if (import_add_row(reader->import, &row, "code", fact->id, reader->err) < 0)
			return op_failure(reader->err->code);
	}
	return 0;
}

/* ---- The walk ---- */

static int visit_value(struct reader *reader, visitor *visit)
{
	const struct op_buf *value = &reader->walk.value;

	if (!import_walk_take(&reader->walk))
		return 0;
	reader->lib.tokener_reset(reader->tokener);

	struct json_object *item = reader->lib.tokener_parse_ex(
		reader->tokener, (const char *)value->bytes, (int)value->size);

	if (!item) {
		import_bad_row(reader->import, reader->place, reader->number, "it is not JSON");
		return 0;
	}

	const int rc = visit(reader, item);

	reader->lib.object_put(item);
	return rc;
}

static int visit_elements(struct reader *reader, visitor *visit)
{
	int rc = 0;

	snprintf(reader->place, sizeof(reader->place), "%s entry", reader->walk.key);
	if (import_walk_enter(&reader->walk, '['))
		for (reader->number = 1; rc == 0 && import_walk_element(&reader->walk);
		     reader->number++)
			rc = visit_value(reader, visit);
	return rc;
}

static bool is_at(const struct reader *reader, const char *key)
{
	return strcmp(reader->walk.key, key) == 0;
}

static int skip(struct reader *reader)
{
	import_walk_skip(&reader->walk);
	return 0;
}

static int visit_members(struct reader *reader, int (*visit)(struct reader *reader))
{
	int rc = 0;

	if (import_walk_enter(&reader->walk, '{'))
		while (rc == 0 && import_walk_member(&reader->walk))
			rc = visit(reader);
	return rc;
}

static int walk_strings(struct reader *reader)
{
	if (is_at(reader, "buffer_records"))
		return visit_elements(reader, learn_kind);
	return is_at(reader, "marker_api") ? visit_elements(reader, learn_marker) : skip(reader);
}

static int walk_records(struct reader *reader)
{
	struct import_walk *walk = &reader->walk;
	const enum pass pass = op_ends_with(walk->key, "_api") ? PASS_CALLS : PASS_WORK;

	if (op_starts_with(walk->key, "pc_sample"))
		return skip(reader);
	if (pass == reader->pass)
		return visit_elements(reader, add_record);
	if (pass == PASS_WORK || reader->has_calls)
		return skip(reader);
	if (import_walk_enter(walk, '['))
		while (import_walk_element(walk)) {
			reader->has_calls = true;
			skip(reader);
		}
	return 0;
}

static int walk_process(struct reader *reader)
{
	if (is_at(reader, "buffer_records"))
		return visit_members(reader, walk_records);
	if (reader->pass != PASS_TABLES)
		return skip(reader);
	if (is_at(reader, "strings"))
		return visit_members(reader, walk_strings);
	if (is_at(reader, "agents"))
		return visit_elements(reader, learn_agent);
	if (is_at(reader, "code_objects"))
		return visit_elements(reader, learn_object);
	if (is_at(reader, "kernel_symbols"))
		return visit_elements(reader, learn_kernel);
	if (!is_at(reader, "metadata"))
		return skip(reader);
	op_copy_text(reader->place, sizeof(reader->place), "metadata of process");
	reader->number = reader->process + 1;
	return visit_value(reader, learn_process);
}

static int walk_top(struct reader *reader)
{
	int rc = 0;

	if (!is_at(reader, TOP_KEY))
		return skip(reader);
	if (import_walk_enter(&reader->walk, '['))
		for (; rc == 0 && import_walk_element(&reader->walk); reader->process++)
			rc = visit_members(reader, walk_process);
	return rc;
}

static int walk_file(struct reader *reader, const char *path, enum pass pass)
{
	struct import_input *input = &reader->walk.input;

	import_input_close(input);
	reader->walk.is_broken = false;
	reader->pass = pass;
	reader->process = 0;

	int rc = import_input_open(input, path, reader->err) ?: visit_members(reader, walk_top);

	return rc ?: import_input_check(input, reader->err);
}

int import_read_json(struct gpu_import *import, const char *path, struct op_error *err)
{
	OP_AUTO(close_reader)
	struct reader reader = { .import = import, .facts = OP_MAP(struct fact, text), .err = err };
	int rc = load_json_c(&reader.lib, err);

	if (rc)
		return rc;
	if (!(reader.tokener = reader.lib.tokener_new_ex(IMPORT_MAX_NESTING + 1)))
		return op_nomem(err);
	rc = walk_file(&reader, path, PASS_TABLES);
	if (rc == 0 && reader.has_calls)
		rc = walk_file(&reader, path, PASS_CALLS);
	rc = rc ?: walk_file(&reader, path, PASS_WORK) ?: add_code(&reader);
	if (rc == 0 && (reader.walk.is_broken || reader.walk.input.is_damaged))
		import_notice(import, "it is cut short or damaged; what came before is imported");
	return rc;
}
#else
int import_read_json(struct gpu_import *import, const char *path, struct op_error *err)
{
	(void)import;
	(void)path;
	return op_fail(
		err, ENOTSUP,
		"opscope was built without json-c; install libjson-c-dev and build it again, "
		"or give the run's CSV files");
}
#endif
