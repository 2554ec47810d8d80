/* The SDK that loaded us: its functions, its devices and its clock. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>

#include <opscope/vec.h>

#include "rocm.h"

struct device {
	uint64_t agent, gpu_id;
	uint32_t number;
};

struct sdk_functions sdk;
bool sdk_is_v1;

static OP_VEC(struct device) devices;
static uint64_t clock_lead; /* of the SDK's clock over ours, modulo 2^64 */

void rocm_warn(const char *format, ...)
{
	const int saved = errno;
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "opscope: %s\n", text);
	errno = saved;
}

static bool is_known(uint32_t version)
{
	return (version >= SDK_VERSION(0, 4) && version < SDK_VERSION(0, 7)) ||
	       (version >= SDK_VERSION(1, 0) && version < SDK_VERSION(2, 0));
}

static void *find(void *library, const char *name, const char **missing)
{
	void *function = dlsym(library, name);

	if (!function)
		*missing = name;
	return function;
}

bool sdk_bind(uint32_t version)
{
	if (!is_known(version)) {
		rocm_warn("not tracing ROCm: ROCprofiler-SDK %u.%u.%u is unknown; "
			  "use ROCm 6.2 to 7.x, or a newer opscope",
			  version / 10000, version / 100 % 100, version % 100);
		return false;
	}
	sdk_is_v1 = version >= SDK_VERSION(1, 0);

	/* By name first: it may have come in with a library that was opened with RTLD_LOCAL. */
	void *loaded = dlopen(sdk_is_v1 ? "librocprofiler-sdk.so.1" : "librocprofiler-sdk.so.0",
			      RTLD_LAZY | RTLD_NOLOAD);
	void *library = loaded ? loaded : RTLD_DEFAULT;
	const char *missing = NULL;

#define BIND(name) (sdk.name = (__typeof__(sdk.name))find(library, "rocprofiler_" #name, &missing))
	BIND(create_context);
	BIND(start_context);
	BIND(stop_context);
	BIND(create_buffer);
	BIND(flush_buffer);
	BIND(configure_buffer_tracing_service);
	BIND(configure_callback_tracing_service);
	BIND(configure_external_correlation_id_request_service);
	BIND(query_buffer_tracing_kind_operation_name);
	BIND(query_available_agents);
	BIND(get_timestamp);
#undef BIND
	if (missing)
		rocm_warn("not tracing ROCm: ROCprofiler-SDK has no %s", missing);
	return !missing;
}

void rocm_reject(uint64_t size)
{
	static bool said;

	if (!__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))
		rocm_warn("ROCprofiler-SDK gave a record of unknown layout (%" PRIu64 " bytes); "
			  "such records are counted as lost",
			  size);
	optrace_lose(1);
}

bool rocm_fits(uint64_t size, size_t needed)
{
	if (size < needed)
		rocm_reject(size);
	return size >= needed;
}

static int take_agents(uint32_t version, const void **agents, size_t count, void *data)
{
	(void)version;
	(void)data;
	for (size_t i = 0; i < count; i++) {
		const struct sdk_agent *agent = agents[i];

		if (agent->size < sizeof(*agent))
			continue;

		const struct device device = {
			.agent = agent->handle,
			.gpu_id = agent->gpu_id,
			.number = agent->type == SDK_AGENT_CPU ? OPTRACE_HOST : agent->node,
		};

		if (op_vec_push(&devices, device) < 0)
			break;
	}
	return SDK_SUCCESS;
}

/* Devices are numbered by their nodes, as rocprofv3 and rocminfo do. */
void rocm_list_devices(void)
{
	sdk.query_available_agents(SDK_AGENT_VERSION, take_agents, sizeof(struct sdk_agent), NULL);
}

uint32_t rocm_device(uint64_t agent)
{
	for (size_t i = 0; i < devices.count; i++)
		if (devices.at[i].agent == agent)
			return devices.at[i].number;
	return OPTRACE_UNKNOWN_DEVICE;
}

uint32_t rocm_device_of_gpu_id(uint32_t gpu_id)
{
	for (size_t i = 0; i < devices.count; i++)
		if (devices.at[i].gpu_id == gpu_id)
			return devices.at[i].number;
	return OPTRACE_UNKNOWN_DEVICE;
}

/*
 * The clocks run at one rate, and part only while the machine sleeps. So the lead is kept until a
 * reading contradicts it, and records are not shifted against each other by the error of each.
 */
void rocm_compare_clocks(void)
{
	const uint64_t known = __atomic_load_n(&clock_lead, __ATOMIC_RELAXED);
	uint64_t narrowest = UINT64_MAX, lead = known;

	for (int tries = 0; tries < 5; tries++) {
		uint64_t theirs = 0;
		const uint64_t before = op_now();

		if (sdk.get_timestamp(&theirs) != SDK_SUCCESS)
			return;

		const uint64_t width = op_now() - before;

		if (theirs - known - before + ROCM_CLOCK_TOLERANCE_NS <=
		    width + 2 * ROCM_CLOCK_TOLERANCE_NS)
			return;
		if (width < narrowest) {
			narrowest = width;
			lead = theirs - before - width / 2;
		}
	}
	__atomic_store_n(&clock_lead, lead, __ATOMIC_RELAXED);
}

uint64_t rocm_time(uint64_t sdk_time)
{
	const uint64_t time = sdk_time - __atomic_load_n(&clock_lead, __ATOMIC_RELAXED);

	return sdk_time && (int64_t)time > 0 ? time : 0;
}

uint64_t rocm_now(void)
{
	uint64_t now = 0;

	sdk.get_timestamp(&now);
	return rocm_time(now);
}
