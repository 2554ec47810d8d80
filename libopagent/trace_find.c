/* Finding tools: those listed in the environment, then those that are linked in. */
#include "libopagent/trace_private.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

#define VARIABLE "OPSCOPE_TRACE_TOOLS"

/* That we refer to these is what makes the linker export a program's own. */
#pragma weak optrace_configure
#pragma weak optrace_configure_attach

struct nth_object {
	size_t to_skip;
	char path[PATH_MAX];
};

/* The program is not to find an error of ours in dlerror(). */
static void *quietly(void *result)
{
	if (!result)
		dlerror();
	return result;
}

static const struct link_map *object_at(const void *address)
{
	void *object;
	Dl_info info;

	return address && dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

void trace_keep_loaded(const void *address)
{
	const struct link_map *object = object_at(address);

	if (object && *object->l_name)
		quietly(dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE));
}

static void add(struct trace_found *found, optrace_configure_fn *configure,
		optrace_configure_attach_fn *configure_attach)
{
	for (size_t i = 0; i < found->count; i++)
		if (found->tools[i].configure == configure)
			return;
	if (found->count == OPTRACE_MAX_TOOLS) {
		dprintf(STDERR_FILENO, "opscope: only the first %d tracing tools are used\n",
			OPTRACE_MAX_TOOLS);
		return;
	}
	trace_keep_loaded(configure);
	found->tools[found->count].configure = configure;
	/* A search goes on into other libraries, so this one may be another tool's. */
	found->tools[found->count++].configure_attach =
		object_at(configure_attach) == object_at(configure) ? configure_attach : NULL;
}

static bool add_library(struct trace_found *found, void *library)
{
	optrace_configure_fn *configure = quietly(dlsym(library, "optrace_configure"));

	if (configure)
		add(found, configure, quietly(dlsym(library, "optrace_configure_attach")));
	dlclose(library);
	return configure;
}

static void add_listed(struct trace_found *found)
{
	char *list = strdup(secure_getenv(VARIABLE) ?: ""), *rest = list;

	for (const char *path; (path = strsep(&rest, ":"));) {
		if (!*path)
			continue;

		void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

		if (!library)
			dprintf(STDERR_FILENO, "opscope: cannot load a tool of $" VARIABLE ": %s\n",
				dlerror());
		else if (!add_library(found, library))
			dprintf(STDERR_FILENO,
				"opscope: %s, in $" VARIABLE
				", does not export optrace_configure\n",
				path);
	}
	free(list);
}

static int copy_nth_path(struct dl_phdr_info *info, size_t size, void *data)
{
	struct nth_object *nth = data;

	(void)size;
	if (nth->to_skip--)
		return 0;
	snprintf(nth->path, sizeof(nth->path), "%s", info->dlpi_name);
	return 1;
}

/* Libraries are opened between iterations, as the loader holds a lock during one. */
static void add_linked(struct trace_found *found)
{
	if (!optrace_configure)
		return;
	add(found, optrace_configure, optrace_configure_attach);
	for (size_t n = 1;; n++) {
		struct nth_object nth = { .to_skip = n };

		if (!dl_iterate_phdr(copy_nth_path, &nth))
			return;

		void *library = quietly(dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD));

		if (library)
			add_library(found, library);
	}
}

void trace_find_tools(struct trace_found *found)
{
	add_listed(found);
	add_linked(found);
}
