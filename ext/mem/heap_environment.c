/* Getting the heap's agent into a program, and saying when the loader will not take it. */
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <opscope/base.h>

#include "heap.h"

#define AGENT "libopscope-heap.so"

static bool read_header(int fd, ElfW(Ehdr) * header)
{
	return pread(fd, header, sizeof(*header), 0) == sizeof(*header) &&
	       memcmp(header->e_ident, ELFMAG, SELFMAG) == 0;
}

static bool has_interpreter(int fd, const ElfW(Ehdr) * header)
{
	ElfW(Phdr) segment;

	for (size_t i = 0; i < header->e_phnum; i++)
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header->e_phoff + i * sizeof(segment))) == sizeof(segment) &&
		    segment.p_type == PT_INTERP)
			return true;
	return false;
}

static bool gains_privilege(const char *command)
{
	struct stat st;

	return stat(command, &st) == 0 &&
	       ((st.st_mode & S_ISUID && st.st_uid != getuid()) ||
		(st.st_mode & S_ISGID && st.st_mode & S_IXGRP && st.st_gid != getgid()) ||
		(getuid() && getxattr(command, "security.capability", NULL, 0) > 0));
}

/* Why @command will not load @agent, and what to do; or NULL. */
static const char *obstacle(const char *command, const char *agent)
{
	OP_AUTO_FD int fd = open(command, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	OP_AUTO_FD int agent_fd = open(agent, O_RDONLY | O_CLOEXEC);
	ElfW(Ehdr) theirs, ours;

	if (gains_privilege(command))
		return "it gains privileges when run; profile a copy without them";
	if (!read_header(fd, &theirs) || !read_header(agent_fd, &ours))
		return NULL;
	if (theirs.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] ||
	    theirs.e_machine != ours.e_machine)
		return "it is built for another word size or machine than opscope is";
	return has_interpreter(fd, &theirs) ? NULL : "it is statically linked; link it dynamically";
}

int mem_heap_environment(struct opd_environment *environment, const char *args,
			 struct op_error *err)
{
	struct mem_options options = { .has_heap = true };

	if (args && mem_options_parse(&options, args, err) < 0)
		return op_failure(err->code);
	if (!options.has_heap)
		return 0;

	const char *agent = environment->find_agent(environment, AGENT);

	if (!agent)
		return op_fail(err, ENOENT, "the heap's agent " AGENT " is not installed");
	if (strpbrk(agent, " :")) {
		environment->log(environment,
				 "LD_PRELOAD cannot name %s; install opscope where the path has no "
				 "space or colon",
				 agent);
		return 0;
	}

	const char *why = environment->command ? obstacle(environment->command, agent) : NULL;

	if (why)
		environment->log(environment, "cannot hook the heap of %s: %s",
				 environment->command, why);
	/* AddressSanitizer would otherwise refuse to run behind another library. */
	if (environment->prepend(environment, "LD_PRELOAD", agent) < 0 ||
	    environment->prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0") < 0)
		return op_nomem(err);
	return 0;
}
