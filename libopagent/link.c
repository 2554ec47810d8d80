/*
 * Finding the collector, and keeping a ring with it.
 *
 * The program knows nothing of our socket, and may close it or put a file of its own under the same
 * number. So the inode is checked before each use. System calls are made directly, since libc's are
 * points at which a thread can be cancelled.
 */
#include "libopagent/link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <opscope/base.h>

#define LOOK_EVERY (250 * OP_MSEC)
#define FIRST_PATIENCE (2 * OP_SEC)
#define LATER_PATIENCE (100 * OP_MSEC)
#define HIGH_FD 1000U /* so that the program's own keep the numbers that they would have had */

static void close_fd(int fd)
{
	syscall(SYS_close, fd);
}

static uint64_t inode_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISSOCK(st.st_mode) ? st.st_ino : 0;
}

static bool has_socket(const struct opa_link *link)
{
	return link->socket_inode && inode_of(link->socket) == link->socket_inode;
}

static void drop_socket(struct opa_link *link)
{
	if (has_socket(link))
		close_fd(link->socket);
	link->socket_inode = 0;
}

void opa_wake(const struct opa_link *link)
{
	const int saved = errno;

	if (has_socket(link))
		syscall(SYS_sendto, link->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);
	errno = saved;
}

/* Gives the events that came within @patience. */
static int await(int fd, short events, uint64_t patience)
{
	struct timespec left = { (time_t)(patience / OP_SEC), (long)(patience % OP_SEC) };
	struct pollfd watch = { .fd = fd, .events = events };

	while (syscall(SYS_ppoll, &watch, 1, &left, NULL, 0) < 0 && errno == EINTR)
		continue;
	return watch.revents;
}

static int move_up(int fd)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);

	const int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)OP_MIN(HIGH_FD, limit.rlim_cur * 3 / 4));

	close_fd(fd);
	return high;
}

/* Anybody can take an abstract name, so we ask who has. */
static bool is_collector(int fd, unsigned long uid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == uid || peer.uid == geteuid() || peer.uid == 0);
}

static int dial(const char *address)
{
	struct sockaddr_un to = { .sun_family = AF_UNIX };
	char *name;
	const unsigned long uid = strtoul(address, &name, 10);

	if (*name != ':')
		return -1;

	const size_t length = strlen(name);
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	memcpy(to.sun_path + 1, name + 1, length - 1);
	if (fd < 0)
		return -1;
	if (syscall(SYS_connect, fd, &to, offsetof(struct sockaddr_un, sun_path) + length) == 0 &&
	    is_collector(fd, uid))
		return move_up(fd);
	close_fd(fd);
	return -1;
}

/* Not through libc's name, which an agent may have taken over. */
static void *map(void *at, uint64_t size, int protection, int flags, int fd, uint64_t offset)
{
	const long address = syscall(SYS_mmap, at, size, protection, flags, fd, offset);

	return address == -1 ? NULL : (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static void *map_private(uint64_t size)
{
	return map(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
		   -1, 0);
}

static bool map_shared(void *at, uint64_t size, int fd, uint64_t offset)
{
	return map(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, offset);
}

/* A file past RLIMIT_FSIZE would bring the program a signal. */
static bool may_make_file(uint64_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= size;
}

/*
 * The new ring takes the place of any old one, in which another thread may yet be writing. It
 * begins half a lap further on, out of that thread's way.
 */
static int make_ring(struct opa_link *link)
{
	const uint64_t size = OPA_CONTROL_SIZE + link->ring_size;

	link->area = link->area ?: map_private(size + link->ring_size);
	link->sent = link->sent ?: map_private(OPA_NR_SENT * sizeof(*link->sent));
	if (!link->area || !link->sent || !may_make_file(size))
		return -1;

	const uint64_t start = (opa_control_of(link)->head + link->ring_size / 2) & ~(uint64_t)7;
	const struct opa_control first = { .tail = start, .head = start };
	const int fd = memfd_create("opscope-agent", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -1;
	if (ftruncate(fd, (off_t)size) == 0 &&
	    syscall(SYS_write, fd, &first, sizeof(first)) == sizeof(first) &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0 &&
	    map_shared(link->area, size, fd, 0) &&
	    map_shared(link->area + size, link->ring_size, fd, OPA_CONTROL_SIZE))
		return fd;
	close_fd(fd);
	return -1;
}

static bool send_hello(int socket, const char *feature, int ring)
{
	struct opa_hello hello = { OPA_MAGIC, OPA_VERSION, "" };
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} rights = { .room = "" };
	struct iovec part = { &hello, sizeof(hello) };
	const struct msghdr message = { .msg_iov = &part,
					.msg_iovlen = 1,
					.msg_control = &rights,
					.msg_controllen = sizeof(rights) };

	memcpy(hello.feature, feature, strnlen(feature, sizeof(hello.feature) - 1));
	rights.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
					  .cmsg_level = SOL_SOCKET,
					  .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&rights.header), &ring, sizeof(ring));
	return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == sizeof(hello);
}

static void join(struct opa_link *link, uint64_t patience)
{
	const int socket = dial(link->address);
	const int ring = socket < 0 ? -1 : make_ring(link);
	const bool is_sent = ring >= 0 && send_hello(socket, link->feature, ring);

	if (ring >= 0)
		close_fd(ring);
	if (!is_sent) {
		if (socket >= 0)
			close_fd(socket);
		return;
	}
	link->socket = socket;
	link->socket_inode = inode_of(socket);
	await(socket, POLLIN, patience);
	__atomic_store_n(&link->own->control, opa_control_of(link), __ATOMIC_RELEASE);
}

static void look(struct opa_link *link)
{
	struct opa_own *own = link->own;

	if (own->control && has_socket(link) && !await(link->socket, 0, 0))
		return;
	if (own->control) {
		__atomic_store_n(&own->control->round, 0, __ATOMIC_RELEASE);
		__atomic_store_n(&own->control->is_closed, 0, __ATOMIC_RELAXED);
	}
	drop_socket(link);
	join(link, own->next_look ? LATER_PATIENCE : FIRST_PATIENCE);
}

#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
extern void *const first_stack __asm__("__libc_stack_end");

/* For calls that come before libc's constructor. The kernel left argc, argv and envp there. */
static char *const *first_environment(void)
{
	const uintptr_t *argc = first_stack;

	return (char *const *)(argc + 1 + *argc + 1);
}
#else
static char *const *first_environment(void)
{
	return NULL;
}
#endif

/* False while the environment cannot be had. */
static bool read_address(struct opa_link *link)
{
	char *const *variables = environ ?: first_environment();
	const char *address = NULL;

	for (char *const *at = getauxval(AT_SECURE) ? NULL : variables; at && *at && !address; at++)
		if (strncmp(*at, OPA_VARIABLE "=", sizeof(OPA_VARIABLE)) == 0)
			address = *at + sizeof(OPA_VARIABLE);
	if (address && strlen(address) < sizeof(link->address))
		memcpy(link->address, address, strlen(address) + 1);
	return variables;
}

static struct opa_own *make_own(struct opa_link *link)
{
	struct opa_own *own = map_private(sizeof(*own)), *other = NULL;

	if (!own)
		return NULL;
	if (madvise(own, sizeof(*own), MADV_WIPEONFORK) == 0 &&
	    __atomic_compare_exchange_n(&link->own, &other, own, false, __ATOMIC_ACQ_REL,
					__ATOMIC_ACQUIRE))
		return own;
	syscall(SYS_munmap, own, sizeof(*own));
	return other;
}

static inline bool is_due(const struct opa_own *own, uint64_t now)
{
	const struct opa_control *control = __atomic_load_n(&own->control, __ATOMIC_ACQUIRE);

	return now >= __atomic_load_n(&own->next_look, __ATOMIC_ACQUIRE) ||
	       (control && __atomic_load_n(&control->is_closed, __ATOMIC_RELAXED));
}

/* Others wait for a process's first look, or they would miss what they do meanwhile. */
static void look_once(struct opa_link *link, struct opa_own *own, uint64_t now)
{
	const int32_t self = gettid();

	for (int32_t looker = 0; !__atomic_compare_exchange_n(&own->looker, &looker, self, false,
							      __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
	     looker = 0) {
		if (looker == self || __atomic_load_n(&own->next_look, __ATOMIC_ACQUIRE))
			return;
		await(-1, 0, OP_MSEC / 10);
	}
	if (is_due(own, now) && (*link->address || read_address(link))) {
		if (*link->address)
			look(link);
		__atomic_store_n(&own->next_look,
				 *link->address ? op_clock(CLOCK_MONOTONIC_COARSE) + LOOK_EVERY
						: UINT64_MAX,
				 __ATOMIC_RELEASE);
	}
	__atomic_store_n(&own->looker, 0, __ATOMIC_RELEASE);
}

/* Out of line, or every call would pay for its frame. */
static __attribute__((noinline, cold)) uint32_t round_after_look(struct opa_link *link)
{
	const int saved = errno;
	struct opa_own *own = __atomic_load_n(&link->own, __ATOMIC_ACQUIRE) ?: make_own(link);

	if (own)
		look_once(link, own, op_clock(CLOCK_MONOTONIC_COARSE));
	errno = saved;
	return opa_peek(link);
}

uint32_t opa_round(struct opa_link *link)
{
	const uint64_t now = op_clock(CLOCK_MONOTONIC_COARSE);
	const struct opa_own *own = __atomic_load_n(&link->own, __ATOMIC_ACQUIRE);

	return own && !is_due(own, now) ? opa_peek(link) : round_after_look(link);
}
