#include "libimage/debuginfod.h"

#include <dlfcn.h>
#include <sys/stat.h>

bool opimg_debuginfod_is_set(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && urls[strspn(urls, " \t\r\n")];
}

#ifdef HAVE_DEBUGINFOD

#include <elfutils/debuginfod.h>

#define LIBRARY "libdebuginfod.so.1"

struct library {
	__typeof__(debuginfod_begin) *begin;
	__typeof__(debuginfod_end) *end;
	__typeof__(debuginfod_find_debuginfo) *find_debuginfo;
	__typeof__(debuginfod_find_executable) *find_executable;
	__typeof__(debuginfod_find_source) *find_source;
};

/* It is never unloaded, so only the first call costs anything. */
static bool load(struct library *library)
{
	void *handle = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

#define FIND(function) (library->function = dlsym(handle, "debuginfod_" #function))
	return handle && FIND(begin) && FIND(end) && FIND(find_debuginfo) &&
	       FIND(find_executable) && FIND(find_source);
#undef FIND
}

static int find(enum opimg_fetch what, const char *build_id, const char *source_path,
		struct op_error *err)
{
	const unsigned char *id = (const unsigned char *)build_id;
	struct library library;

	if (!load(&library))
		return op_fail(err, ENOSYS,
			       "cannot load " LIBRARY "; install it (package libdebuginfod1)");

	debuginfod_client *client = library.begin();
	int fd;

	if (!client)
		return op_nomem(err);
	if (what == OPIMG_FETCH_SOURCE)
		fd = library.find_source(client, id, 0, source_path, NULL);
	else if (what == OPIMG_FETCH_EXECUTABLE)
		fd = library.find_executable(client, id, 0, NULL);
	else
		fd = library.find_debuginfo(client, id, 0, NULL);
	library.end(client);
	if (fd == -ENOENT)
		return op_fail(err, ENOENT, "no server in DEBUGINFOD_URLS has it");
	if (fd >= 0)
		return fd;
	/* The library's ENOSYS means that it found no server to ask. */
	return op_fail(err, fd == -ENOSYS ? EINVAL : -fd, "cannot fetch from DEBUGINFOD_URLS: %s",
		       strerror(-fd));
}

#else

static int find(enum opimg_fetch what, const char *build_id, const char *source_path,
		struct op_error *err)
{
	(void)what;
	(void)build_id;
	(void)source_path;
	return op_fail(err, ENOSYS,
		       "opscope was built without debuginfod (package libdebuginfod-dev)");
}

#endif

int opimg_debuginfod_fetch(enum opimg_fetch what, const char *build_id, const char *source_path,
			   struct op_error *err)
{
	struct stat st;

	/* The id becomes part of a URL, and of a path in the cache. */
	if (!build_id[0] || build_id[strspn(build_id, "0123456789abcdef")])
		return op_fail(err, ENOENT, "it has no build-id");
	if (what == OPIMG_FETCH_SOURCE && (!source_path || source_path[0] != '/'))
		return op_fail(err, ENOENT, "its path is not absolute");
	if (!opimg_debuginfod_is_set())
		return op_fail(err, ENOENT, "DEBUGINFOD_URLS is not set");

	OP_AUTO_FD int fd = find(what, build_id, source_path, err);

	if (fd >= 0 && (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode)))
		return op_fail(err, EINVAL, "debuginfod's cache holds something that is no file");
	return op_take_fd(&fd);
}
