/* The code objects and kernels that are loaded, which the SDK announces only once. */
#include <pthread.h>

#include <opscope/pool.h>

#include "rocm.h"

struct object {
	uint64_t id;
	uint64_t address, bytes;
	char *uri;
	uint32_t device;
};

struct kernel {
	uint64_t id;
	uint64_t object, address;
	const char *name;
};

static struct {
	pthread_mutex_t lock;
	struct op_table objects, kernels;
	struct op_pool names; /* each GPU loads the same ones */
	uint64_t unloading;   /* the object for whose sake the buffers were last flushed */
	bool reporting;
} code = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.objects = { .key_size = sizeof(uint64_t), .entry_size = sizeof(struct object) },
	.kernels = { .key_size = sizeof(uint64_t), .entry_size = sizeof(struct kernel) },
};

static void report(struct optrace_code_object *entry, uint32_t operation, const char *name)
{
	const uint64_t now = op_now();

	entry->record = (struct optrace_record){
		.size = sizeof(*entry),
		.kind = OPTRACE_KIND_CODE_OBJECT,
		.domain = OPTRACE_DOMAIN_HIP_RUNTIME,
		.operation = operation,
		.thread = optrace_thread(),
		.start = now,
		.end = now,
		.name = name,
	};
	optrace_write(&entry->record);
}

static void report_object(const struct object *object, uint32_t operation)
{
	struct optrace_code_object entry = {
		.object = object->id,
		.address = object->address,
		.bytes = object->bytes,
		.device = object->device,
	};

	if (code.reporting)
		report(&entry, operation, object->uri);
}

static void report_kernel(const struct kernel *kernel)
{
	const struct object *object = op_table_find(&code.objects, &kernel->object);
	struct optrace_code_object entry = {
		.object = kernel->object,
		.kernel = kernel->id,
		.address = kernel->address,
		.device = object ? object->device : OPTRACE_UNKNOWN_DEVICE,
	};

	if (code.reporting)
		report(&entry, OPTRACE_CODE_KERNEL, kernel->name);
}

void rocm_report_code(bool on)
{
	pthread_mutex_lock(&code.lock);

	const bool begins = on && !code.reporting;

	code.reporting = on;
	if (begins) {
		op_table_each(struct object, object, &code.objects)
			report_object(object, OPTRACE_CODE_LOAD);
		op_table_each(struct kernel, kernel, &code.kernels)
			report_kernel(kernel);
	}
	pthread_mutex_unlock(&code.lock);
}

static void load_object(const struct sdk_code_object *loaded)
{
	struct object *object = op_table_get(&code.objects, &loaded->id);

	if (!object) {
		optrace_lose(1);
		return;
	}
	free(object->uri);
	object->uri = loaded->uri ? strdup(loaded->uri) : NULL;
	object->address = loaded->address;
	object->bytes = loaded->bytes;
	object->device = rocm_device(loaded->agent);
	report_object(object, OPTRACE_CODE_LOAD);
}

static void unload_object(const struct sdk_code_object *unloaded)
{
	struct object *object = op_table_find(&code.objects, &unloaded->id);

	if (!object)
		return;
	report_object(object, OPTRACE_CODE_UNLOAD);
	free(object->uri);
	op_table_remove(&code.objects, object);
}

/* The symbol is that of the kernel's descriptor: its name and ".kd". */
static void load_kernel(const struct sdk_kernel *loaded)
{
	const char *symbol = loaded->name ? loaded->name : "";
	size_t length = strlen(symbol);

	if (length > 3 && strcmp(symbol + length - 3, ".kd") == 0)
		length -= 3;

	const int name = op_pool_add_n(&code.names, symbol, length);
	struct kernel *kernel = name < 0 ? NULL : op_table_get(&code.kernels, &loaded->id);

	if (!kernel) {
		optrace_lose(1);
		return;
	}
	kernel->object = loaded->object;
	kernel->address = loaded->descriptor;
	kernel->name = op_pool_text(&code.names, (uint32_t)name);
	report_kernel(kernel);
}

static void unload_kernel(const struct sdk_kernel *unloaded)
{
	struct kernel *kernel = op_table_find(&code.kernels, &unloaded->id);

	if (kernel)
		op_table_remove(&code.kernels, kernel);
}

static void hear_object(const struct sdk_code_object *object, bool loaded)
{
	pthread_mutex_lock(&code.lock);
	if (loaded)
		load_object(object);
	else
		unload_object(object);
	pthread_mutex_unlock(&code.lock);
}

static void hear_kernel(const struct sdk_kernel *kernel, bool loaded)
{
	/* Buffered dispatches still need the names. One flush serves a whole object. */
	if (!loaded && __atomic_exchange_n(&code.unloading, kernel->object, __ATOMIC_RELAXED) !=
			       kernel->object)
		rocm_flush();
	pthread_mutex_lock(&code.lock);
	if (loaded)
		load_kernel(kernel);
	else
		unload_kernel(kernel);
	pthread_mutex_unlock(&code.lock);
}

void rocm_hear_code(const struct sdk_callback *call)
{
	const uint64_t *size = call->payload;
	const bool loaded = call->phase == SDK_PHASE_ENTER;

	if (call->operation == SDK_CODE_OBJECT && rocm_fits(*size, sizeof(struct sdk_code_object)))
		hear_object(call->payload, loaded);
	else if (call->operation == SDK_CODE_KERNEL && rocm_fits(*size, sizeof(struct sdk_kernel)))
		hear_kernel(call->payload, loaded);
}

const char *rocm_kernel_name(uint64_t id)
{
	pthread_mutex_lock(&code.lock);

	const struct kernel *kernel = op_table_find(&code.kernels, &id);
	const char *name = kernel ? kernel->name : NULL;

	pthread_mutex_unlock(&code.lock);
	return name;
}
