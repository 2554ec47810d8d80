/*
 * The calls of opagent.h, written down as a jitdump (see libimage/jit_dump.c). A process has one,
 * in a private folder, and keeps a page of it mapped: that is how a profiler finds it, even one
 * that starts later. A record is in the file whole or not at all.
 *
 * We are guests here. No signal is raised, no thread is cancelled within a call, and the
 * descriptor is checked before each use, since the program may have closed it.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "libopagent/opagent.h"

#define MAGIC 0x4a695444
/* Programs count on which of the low descriptors are free. */
#define LOWEST_FD 100

enum {
	LOAD = 0,
	LINES = 2,
	UNLOAD = 0x6f700001
};

struct header {
	uint32_t magic, version, size, machine, unused, pid;
	uint64_t time, flags;
};

struct record {
	uint32_t type, size;
	uint64_t time;
};

struct load {
	struct record record;
	uint32_t pid, tid;
	uint64_t vma, address, size, index;
};

struct lines {
	struct record record;
	uint64_t address, count;
};

/* Its file's name follows. */
struct line {
	uint64_t address;
	uint32_t number, discriminator;
};

struct unload {
	struct record record;
	uint64_t address;
};

static struct dump {
	pthread_mutex_t lock;
	unsigned int nr_handles;
	pid_t pid; /* whose file it is; 0 if there is none */
	int fd;
	struct stat st;
	off_t size;
	char path[PATH_MAX];
	void *marker;
} dump = { .lock = PTHREAD_MUTEX_INITIALIZER };

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static void lock(void)
{
	pthread_mutex_lock(&dump.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&dump.lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(lock, unlock, unlock);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool is_dump(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && st.st_dev == dump.st.st_dev && st.st_ino == dump.st.st_ino;
}

/* From here on, functions give 0 or an errno. */
static int open_file(int flags)
{
	const int fd = open(dump.path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);

	if (fd < 0)
		return errno;
	if (flags ? fstat(fd, &dump.st) < 0 : !is_dump(fd)) {
		close(fd);
		return ESTALE;
	}
	dump.fd = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_FD);
	if (dump.fd < 0)
		dump.fd = fd;
	else
		close(fd);
	return 0;
}

/* Writes @parts, and then zeros up to @size. */
static int append(const struct iovec *parts, int count, size_t size)
{
	const off_t end = dump.size + (off_t)size;
	struct rlimit limit;
	size_t given = 0;
	int error = is_dump(dump.fd) ? 0 : open_file(0);

	if (error)
		return error;
	/* Going past the limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)end > limit.rlim_cur)
		return EFBIG;
	for (int i = 0; i < count; i++)
		given += parts[i].iov_len;

	const ssize_t written = pwritev(dump.fd, parts, count, dump.size);

	if (written == (ssize_t)given && (given == size || ftruncate(dump.fd, end) == 0)) {
		dump.size = end;
		return 0;
	}
	error = written < 0 ? errno : EIO;
	return ftruncate(dump.fd, dump.size) < 0 ? errno : error;
}

static int begin_file(void)
{
	struct header header = { .magic = MAGIC,
				 .version = 1,
				 .size = sizeof(header),
				 .machine = __ehdr_start.e_machine,
				 .pid = (uint32_t)getpid(),
				 .time = now() };
	int error = open_file(O_CREAT | O_EXCL);

	if (error)
		return error;
	dump.size = 0;
	error = append(&(struct iovec){ &header, sizeof(header) }, 1, sizeof(header));
	if (!error) {
		dump.marker =
			mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE, dump.fd, 0);
		error = dump.marker == MAP_FAILED ? errno : 0;
	}
	if (error) {
		close(dump.fd);
		unlink(dump.path);
	}
	return error;
}

static int create_in(const char *parent)
{
	char folder[PATH_MAX - 32];

	if ((size_t)snprintf(folder, sizeof(folder), "%s/opagent-XXXXXX", parent) >= sizeof(folder))
		return ENAMETOOLONG;
	if (!mkdtemp(folder))
		return errno;
	snprintf(dump.path, sizeof(dump.path), "%s/jit-%d.dump", folder, getpid());

	const int error = begin_file();

	if (error)
		rmdir(folder);
	return error;
}

/* Sees to it that this process has a file of its own, and not its parent's. */
static int claim_file(void)
{
	if (dump.pid == getpid())
		return 0;
	if (dump.pid) {
		munmap(dump.marker, sizeof(struct header));
		if (is_dump(dump.fd))
			close(dump.fd);
	}

	const char *wanted = secure_getenv("JITDUMPDIR");
	int error = create_in(wanted && *wanted ? wanted : "/tmp");

	/* /tmp is often mounted noexec, which forbids the mapping. */
	if (error && !(wanted && *wanted) && create_in("/var/tmp") == 0)
		error = 0;
	dump.pid = error ? 0 : getpid();
	return error;
}

struct visit {
	int saved_errno, cancel_state;
};

static struct visit enter(void)
{
	struct visit visit = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
	lock();
	return visit;
}

static int leave(struct visit visit, int error)
{
	unlock();
	pthread_setcancelstate(visit.cancel_state, NULL);
	errno = error ?: visit.saved_errno;
	return error ? -1 : 0;
}

static bool is_open(op_agent_t agent)
{
	return agent == &dump && dump.nr_handles;
}

/* The first of @parts begins with the record's head, of which only the type is set. */
static int write_record(op_agent_t agent, const struct iovec *parts, int count, uint64_t size)
{
	struct record *record = parts[0].iov_base;

	if (!is_open(agent))
		return EINVAL;
	if (size > INT32_MAX)
		return EOVERFLOW;

	const int error = claim_file();

	record->size = (uint32_t)size;
	record->time = now();
	/* perf wants a number that no other load has. */
	if (record->type == LOAD)
		((struct load *)parts[0].iov_base)->index = (uint64_t)dump.size;
	return error ?: append(parts, count, size);
}

op_agent_t op_open_agent(void)
{
	const struct visit visit = enter();
	const int error = claim_file();

	dump.nr_handles += !error;
	return leave(visit, error) < 0 ? NULL : &dump;
}

/* The file stays open, because the code that it names may still run. */
int op_close_agent(op_agent_t agent)
{
	const struct visit visit = enter();
	const int error = is_open(agent) ? 0 : EINVAL;

	dump.nr_handles -= !error;
	return leave(visit, error);
}

int op_write_native_code(op_agent_t agent, const char *symbol_name, uint64_t vma, const void *code,
			 unsigned int size)
{
	const struct visit visit = enter();

	if (!symbol_name)
		return leave(visit, EINVAL);

	struct load load = { { .type = LOAD },
			     (uint32_t)getpid(),
			     (uint32_t)syscall(SYS_gettid),
			     vma,
			     vma,
			     size,
			     0 };
	const struct iovec parts[] = { { &load, sizeof(load) },
				       { (void *)symbol_name, strlen(symbol_name) + 1 },
				       { (void *)code, code ? size : 0 } };

	return leave(visit, write_record(agent, parts, 3,
					 (uint64_t)sizeof(load) + parts[1].iov_len + size));
}

static int write_lines(op_agent_t agent, const void *code, size_t count,
		       const struct debug_line_info *lines)
{
	struct lines head = { { .type = LINES }, (uintptr_t)code, count };
	struct iovec parts[] = { { &head, sizeof(head) }, { 0 } };

	for (size_t i = 0; i < count; i++)
		parts[1].iov_len += sizeof(struct line) + strlen(lines[i].filename ?: "") + 1;

	char *at = parts[1].iov_base = malloc(parts[1].iov_len + 1);

	if (!at)
		return ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct line line = { lines[i].vma, lines[i].lineno, 0 };

		at = stpcpy(mempcpy(at, &line, sizeof(line)), lines[i].filename ?: "") + 1;
	}

	const int error = write_record(agent, parts, 2, (uint64_t)sizeof(head) + parts[1].iov_len);

	free(parts[1].iov_base);
	return error;
}

int op_write_debug_line_info(op_agent_t agent, const void *code, size_t count,
			     const struct debug_line_info *lines)
{
	const struct visit visit = enter();

	return leave(visit, count && !lines ? EINVAL : write_lines(agent, code, count, lines));
}

int op_unload_native_code(op_agent_t agent, uint64_t vma)
{
	const struct visit visit = enter();
	struct unload unload = { { .type = UNLOAD }, vma };
	const struct iovec part = { &unload, sizeof(unload) };

	return leave(visit, write_record(agent, &part, 1, sizeof(unload)));
}

int op_major_version(void)
{
	return 1;
}

int op_minor_version(void)
{
	return 0;
}
