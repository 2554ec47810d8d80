#include "daemon/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <opscope/file.h>

#define KERNEL_THREAD_FLAG 0x00200000
#define STAT_FLAGS 9
#define STAT_START_TIME 22
#define FIRST_PID_NAMESPACE 0xeffffffc

/* A newline is the one character that the kernel escapes here. */
static void unescape(char *path)
{
	for (char *at = path; (at = strstr(at, "\\012")); at++) {
		*at = '\n';
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
}

/* Reads the number at *at, and steps over the character after it. */
static uint64_t take_number(char **at, int base)
{
	uint64_t number = strtoull(*at, at, base);

	*at += **at != '\0';
	return number;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_map(char *line, struct opd_mmap *mmap)
{
	mmap->start = take_number(&line, 16);
	mmap->end = take_number(&line, 16);
	if (strlen(line) < sizeof("rwxp"))
		return false;
	mmap->executable = line[2] == 'x';
	line += sizeof("rwxp");
	mmap->offset = take_number(&line, 16);

	unsigned int major = (unsigned int)take_number(&line, 16);
	unsigned int minor = (unsigned int)take_number(&line, 16);

	mmap->file.device = makedev(major, minor);
	mmap->file.inode = take_number(&line, 10);
	line += strspn(line, " ");
	unescape(line);
	mmap->path = line;
	return mmap->start < mmap->end;
}

void opd_proc_maps(uint32_t pid, uint32_t tid,
		   void (*found)(void *arg, const struct opd_mmap *mmap), void *arg)
{
	struct opd_mmap mmap = { .pid = pid, .tid = tid };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/maps", tid);

	OP_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct op_line_reader maps = { .fd = fd };

	for (char *line; (line = op_read_next_line(&maps));)
		if (parse_map(line, &mmap))
			found(arg, &mmap);
}

bool opd_proc_program(uint32_t tid, char *path)
{
	char link[64];

	snprintf(link, sizeof(link), "/proc/%u/exe", tid);

	ssize_t size = readlink(link, path, PATH_MAX - 1);

	if (size > 0)
		path[size] = '\0';
	return size > 0;
}

bool opd_proc_name(uint32_t tid, char *name, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/comm", tid);
	return op_read_line(path, name, size) == 0;
}

/* @field is numbered as in proc(5), where the name is the second. */
static bool read_stat(uint32_t tid, int field, uint64_t *value)
{
	char path[64], line[1024];

	snprintf(path, sizeof(path), "/proc/%u/stat", tid);

	OP_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	const ssize_t size = fd < 0 ? -1 : read(fd, line, sizeof(line) - 1);

	if (size < 0)
		return false;
	line[size] = '\0';

	const char *at = strrchr(line, ')');

	for (int i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	if (at)
		*value = strtoull(at, NULL, 10);
	return at;
}

bool opd_proc_is_kernel_thread(uint32_t tid)
{
	uint64_t flags;

	return read_stat(tid, STAT_FLAGS, &flags) && (flags & KERNEL_THREAD_FLAG);
}

uint64_t opd_proc_birth(uint32_t tid)
{
	uint64_t ticks;

	if (!read_stat(tid, STAT_START_TIME, &ticks))
		return UINT64_MAX;
	return ticks * (OP_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool opd_proc_sees_all_pids(void)
{
	struct stat st;

	return stat("/proc/self/ns/pid", &st) < 0 || st.st_ino == FIRST_PID_NAMESPACE;
}
