/* Finds CUPTI and names its calls. None of this attaches CUPTI to the driver. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_agent.h"

#if CUDA_VERSION >= 13000
#define MAJOR (CUPTI_API_VERSION / 10000)
#else
#define MAJOR 12
#endif
#define FIRST_VERSION_OF_12 18 /* that of 11.8, whose records 12.0 kept */
#define MAX_LIBRARIES 16

struct cuda_functions cupti;

static const char *runtime_names[CUDA_MAX_CALLS], *driver_names[CUDA_MAX_CALLS];

static struct {
	uintptr_t start, end;
} own_code[MAX_LIBRARIES];
static size_t own_count;

static bool is_named(const struct dl_phdr_info *object, const char *prefix)
{
	const char *slash = strrchr(object->dlpi_name, '/');

	return !strncmp(slash ? slash + 1 : object->dlpi_name, prefix, strlen(prefix));
}

static int find_loaded(struct dl_phdr_info *object, size_t size, void *path)
{
	(void)size;
	if (!is_named(object, "libcupti.so") && !is_named(object, "libcupti-"))
		return 0;
	snprintf(path, PATH_MAX, "%s", object->dlpi_name);
	return 1;
}

static void *open_cupti(void)
{
	const char *chosen = secure_getenv("OPSCOPE_CUPTI");
	char path[PATH_MAX];

	if (chosen && *chosen)
		return dlopen(chosen, RTLD_LAZY);
	/* A second copy would compete with the program's own for the driver. */
	if (dl_iterate_phdr(find_loaded, path))
		return dlopen(path, RTLD_LAZY);
	snprintf(path, sizeof(path), "%s/libcupti.so.%d", OP_CUPTI_DIR, MAJOR);
	void *library = dlopen(strrchr(path, '/') + 1, RTLD_LAZY);

	return library ? library : dlopen(path, RTLD_LAZY);
}

/* Before CUDA 13, CUPTI's versions were a plain count. */
static bool is_our_major(uint32_t version)
{
	if (version >= 10000)
		return version / 10000 == MAJOR;
	return MAJOR == 12 && version >= FIRST_VERSION_OF_12;
}

/* Returns the name of a function that is missing, or NULL. */
static const char *bind_functions(void *library)
{
#define FUNCTION(name) { "cupti" #name, &cupti.name },
	static const struct {
		const char *name;
		void *place;
	} functions[] = { CUDA_FUNCTIONS(FUNCTION) };

	for (size_t i = 0; i < OP_COUNT_OF(functions); i++) {
		void *address = dlsym(library, functions[i].name);

		if (!address)
			return functions[i].name;
		memcpy(functions[i].place, &address, sizeof(address));
	}
	return NULL;
}

/* The runtime's names end in the release that brought them, as in cudaMalloc_v3020. */
static const char *without_release(const char *name)
{
	const char *suffix = strrchr(name, '_');

	if (!suffix || suffix[1] != 'v' || strspn(suffix + 2, "0123456789") < 4)
		return name;
	const char *copy = strndup(name, (size_t)(suffix - name));

	return copy ? copy : name;
}

static void name_calls(CUpti_CallbackDomain domain, const char **names)
{
	for (uint32_t call = 1; call < CUDA_MAX_CALLS; call++) {
		const char *name = NULL;

		if (cupti.GetCallbackName(domain, call, &name) == CUPTI_SUCCESS && name)
			names[call] = without_release(name);
	}
}

const char *cuda_call_name(CUpti_CallbackDomain domain, CUpti_CallbackId call)
{
	if (call >= CUDA_MAX_CALLS)
		return NULL;
	return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? runtime_names[call] : driver_names[call];
}

static int note_own_code(struct dl_phdr_info *object, size_t size, void *data)
{
	static const char *const prefixes[] = { "libcuda.so", "libcudart", "libcupti",
						"libopscope-cuda" };
	bool is_own = false;

	(void)size;
	(void)data;
	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		is_own |= is_named(object, prefixes[i]);
	for (size_t i = 0; is_own && i < object->dlpi_phnum && own_count < MAX_LIBRARIES; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		own_code[own_count].start = start;
		own_code[own_count++].end = start + segment->p_memsz;
	}
	return 0;
}

bool cuda_owns(uintptr_t address)
{
	for (size_t i = 0; i < own_count; i++)
		if (address >= own_code[i].start && address < own_code[i].end)
			return true;
	return false;
}

/* The CUDA release that the driver supports, as 1000 * major + 10 * minor, or 0. */
static int driver_version(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(cuDriverGetVersion) *get = dlsym(driver ?: RTLD_DEFAULT, "cuDriverGetVersion");
	int version = 0;

	return get && get(&version) == CUDA_SUCCESS ? version : 0;
}

const char *cuda_load(void)
{
	static char fault[512];
	const int driver = driver_version();

	/* Asked first, as any call to CUPTI 13.2 crashes if it cannot use the driver. */
	if (driver && driver / 1000 < MAJOR) {
		snprintf(fault, sizeof(fault),
			 "the driver is of CUDA %d, not %d; update it, or rebuild opscope with its "
			 "toolkit",
			 driver / 1000, MAJOR);
		return fault;
	}
	void *library = open_cupti();

	if (!library) {
		snprintf(fault, sizeof(fault),
			 "%.400s; set OPSCOPE_CUPTI to the path of libcupti.so.%d", dlerror(),
			 MAJOR);
		return fault;
	}
	__typeof__(cuptiGetVersion) *get_version = dlsym(library, "cuptiGetVersion");
	const char *missing = bind_functions(library);
	uint32_t version = 0;

	if (get_version && get_version(&version) == CUPTI_SUCCESS && !is_our_major(version)) {
		snprintf(fault, sizeof(fault),
			 "CUPTI version %u is not of CUDA %d; rebuild opscope with that toolkit",
			 version, MAJOR);
		return fault;
	}
	if (missing || !version) {
		snprintf(fault, sizeof(fault),
			 "CUPTI lacks %s; set OPSCOPE_CUPTI to the path of libcupti.so.%d",
			 missing ? missing : "a version", MAJOR);
		return fault;
	}
	name_calls(CUPTI_CB_DOMAIN_RUNTIME_API, runtime_names);
	name_calls(CUPTI_CB_DOMAIN_DRIVER_API, driver_names);
	optrace_name_calls(OPTRACE_KIND_RUNTIME_API, OPTRACE_DOMAIN_CUDA_RUNTIME, runtime_names,
			   CUDA_MAX_CALLS);
	optrace_name_calls(OPTRACE_KIND_DRIVER_API, OPTRACE_DOMAIN_CUDA_DRIVER, driver_names,
			   CUDA_MAX_CALLS);
	dl_iterate_phdr(note_own_code, NULL);
	return NULL;
}
