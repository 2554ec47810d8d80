/*
 * A session directory:
 *
 *	lock			held by whoever writes here, and holds its pid
 *	control			the collector's socket
 *	daemonrc		opcontrol's settings
 *	samples/oprofiled.log
 *	samples/current/	the session being recorded
 *	samples/NAME/		sessions put aside
 *
 * The lock is the kernel's, not the file's existence, so a crash leaves nothing stale.
 */
#ifndef LIBDB_SESSION_H
#define LIBDB_SESSION_H

#include <limits.h>
#include <sys/types.h>

#include <opscope/base.h>
#include <opscope/error.h>

#define OPDB_CURRENT "current"
#define OPDB_PREVIOUS "previous"
#define OPDB_LOCAL_DIR "oprofile_data"
#define OPDB_SYSTEM_DIR "/var/lib/oprofile"

struct opdb_session_dir {
	char path[PATH_MAX]; /* absolute */
	int fd, samples_fd;
	int lock_fd; /* -1 until locked */
};

/* The daemon's default: OPDB_SYSTEM_DIR for root, else opscope under $XDG_STATE_HOME. */
int opdb_daemon_dir(char *path, struct op_error *err);

/* Makes the directory, private to its owner, if need be. Close it even after a failure. */
int opdb_dir_open(struct opdb_session_dir *dir, const char *path, struct op_error *err);
void opdb_dir_close(struct opdb_session_dir *dir);

/* Fails with EWOULDBLOCK, naming the holder. Calling it again renews the pid in the file. */
int opdb_dir_lock(struct opdb_session_dir *dir, struct op_error *err);

/* These need the lock, and no writer open. Each happens whole or not at all. */
int opdb_dir_reset(const struct opdb_session_dir *dir, struct op_error *err);
int opdb_dir_save(const struct opdb_session_dir *dir, const char *name, struct op_error *err);
/* Makes the current session the previous one. */
int opdb_dir_rotate(const struct opdb_session_dir *dir, struct op_error *err);
/* Fails if that is bound to, and changes nothing. */
int opdb_dir_check_rotate(const struct opdb_session_dir *dir, struct op_error *err);

/*
 * A draft is a hidden directory in which to write a session that is to become @dir's current one
 * only once it is whole. Publishing rotates. Close the draft in any case, before @dir.
 */
int opdb_draft_open(struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
		    struct op_error *err);
int opdb_draft_publish(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
		       struct op_error *err);
/* To add to the current session: begin with a copy of it, and in the end put that in its place. */
int opdb_draft_copy(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
		    struct op_error *err);
int opdb_draft_exchange(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
			struct op_error *err);
void opdb_draft_close(struct opdb_session_dir *draft, const struct opdb_session_dir *dir);
/* Only removes its files, so other threads may still be using it. */
void opdb_draft_remove(const struct opdb_session_dir *dir);

/* Gives a descriptor of the current session's folder, or a negative errno. */
int opdb_dir_open_current(const struct opdb_session_dir *dir);

/* The bytes in the current session's files. */
uint64_t opdb_dir_size(const struct opdb_session_dir *dir);

#endif
