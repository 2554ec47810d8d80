#include "daemon/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <opscope/file.h>

/*
 * The kernel's own number for nobody.
 * Asking NSS would load libraries, and might use the network.
 */
#define NOBODY 65534

/* A sanitizer reserves terabytes of address space, and its reports must reach somebody. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

struct limit {
	unsigned int resource;
	bool suits_sanitizer;
	rlim_t value;
};

static const struct limit reading_limits[] = {
	{ RLIMIT_AS, false, (rlim_t)1 << 30 }, { RLIMIT_FSIZE, false, 0 }, { RLIMIT_CORE, true, 0 },
	{ RLIMIT_NOFILE, true, 64 },	       { RLIMIT_NPROC, true, 0 },
};

static const struct limit online_limits[] = {
	{ RLIMIT_AS, false, (rlim_t)2 << 30 },
	{ RLIMIT_FSIZE, true, (rlim_t)8 << 30 },
	{ RLIMIT_CORE, true, 0 },
};

static int shed_descriptors(struct op_error *err)
{
	int null = open("/dev/null", O_WRONLY);

	if (null < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    (!SANITIZED && dup2(null, STDERR_FILENO) < 0))
		return op_fail_errno(err, "cannot open /dev/null");

	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, "/proc/self/fd");

	if (!dir)
		return op_fail_errno(err, "cannot list /proc/self/fd");
	for (const char *name; (name = op_next_name(dir));) {
		int fd = (int)strtol(name, NULL, 10);

		if (fd > STDERR_FILENO && fd != dirfd(dir))
			close(fd);
	}
	return 0;
}

/* The root of a container may have no other user to become. It still loses its capabilities. */
static bool is_refusal(int rc)
{
	return rc < 0 && errno != EINVAL && errno != EPERM;
}

static int shed_privileges(struct op_error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if ((getuid() == 0 || geteuid() == 0) &&
	    (is_refusal(setgroups(0, NULL)) || is_refusal(setresgid(NOBODY, NOBODY, NOBODY)) ||
	     is_refusal(setresuid(NOBODY, NOBODY, NOBODY))))
		return op_fail_errno(err, "cannot become nobody");
	/* Not being dumpable keeps nobody's other processes from the files that we are passed. */
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return op_fail_errno(err, "cannot give up privileges");
	return 0;
}

static int set_limits(const struct limit *limits, size_t count, struct op_error *err)
{
	for (size_t i = 0; i < count; i++) {
		struct rlimit limit;

		if (SANITIZED && !limits[i].suits_sanitizer)
			continue;
		if (getrlimit(limits[i].resource, &limit) < 0)
			return op_fail_errno(err, "cannot read its limits");
		limit.rlim_cur = limit.rlim_max = OP_MIN(limit.rlim_max, limits[i].value);
		if (setrlimit(limits[i].resource, &limit) < 0)
			return op_fail_errno(err, "cannot limit itself");
	}
	return 0;
}

static int enter(const struct limit *limits, size_t count, struct op_error *err)
{
	if (shed_descriptors(err) < 0 || shed_privileges(err) < 0 ||
	    set_limits(limits, count, err) < 0)
		return op_failure(err->code);
	/*
	 * A change of user clears the death signal, so it comes last. If the parent is gone
	 * already, the socket is closed and the first read says so.
	 */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
		return op_fail_errno(err, "cannot tie itself to its parent");
	return 0;
}

int opd_jail_enter(struct op_error *err)
{
	if (chdir("/") < 0)
		return op_fail_errno(err, "cannot leave its folder");
	return enter(reading_limits, OP_COUNT_OF(reading_limits), err);
}

int opd_jail_enter_online(struct op_error *err)
{
	return enter(online_limits, OP_COUNT_OF(online_limits), err);
}

int opd_jail_give(const char *path)
{
	return is_refusal(chown(path, NOBODY, NOBODY)) ? -1 : 0;
}
