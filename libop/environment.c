#include "libop/environment.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/install.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* As realpath(), for a path whose last parts may not exist. */
static int resolve(char *resolved, const char *path)
{
	char parent[PATH_MAX];
	size_t end = strlen(path);

	if (op_path(parent, "%s", path) < 0)
		return -ENAMETOOLONG;
	while (!realpath(end ? parent : ".", resolved)) {
		if (errno != ENOENT || !end)
			return op_failure(errno);
		while (end && parent[end - 1] == '/')
			end--;
		while (end && parent[end - 1] != '/')
			end--;
		parent[end] = '\0';
	}
	op_copy_text(parent, sizeof(parent), path + end);
	for (char *rest = parent, *part; (part = strsep(&rest, "/"));) {
		const size_t size = resolved[1] ? strlen(resolved) : 0;

		if (*part && strcmp(part, ".") != 0)
			snprintf(resolved + size, PATH_MAX - size, "/%s", part);
	}
	return 0;
}

int op_agent_socket_name(char name[OP_AGENT_SOCKET_SIZE], const char *dir, struct op_error *err)
{
	char path[PATH_MAX];
	const int rc = resolve(path, dir);

	if (rc < 0)
		return op_fail(err, -rc, "cannot find the session directory %s: %s", dir,
			       strerror(-rc));
	snprintf(name, OP_AGENT_SOCKET_SIZE, "opscope-%016" PRIx64,
		 (uint64_t)XXH3_64bits(path, strlen(path)));
	return 0;
}

static struct op_environment *ours(struct opd_environment *public)
{
	return op_container_of(public, struct op_environment, public);
}

static const char *keep(struct op_environment *environment, const char *text)
{
	const int id = op_pool_add(&environment->texts, text);

	return id < 0 ? NULL : op_pool_text(&environment->texts, (uint32_t)id);
}

static const char *find_agent(struct opd_environment *public, const char *name)
{
	char relative[PATH_MAX], path[PATH_MAX];

	if (op_path(relative, "agents/%s", name) < 0 ||
	    op_install_path(path, OP_DIR_LIB, relative) < 0 || access(path, R_OK) < 0)
		return NULL;
	return keep(ours(public), path);
}

static const char **find_line(struct op_environment *environment, const char *name)
{
	op_vec_each(line, &environment->lines)
		if (op_starts_with(*line, name) && (*line)[strlen(name)] == '=')
			return line;
	return NULL;
}

static int set_pair(struct op_environment *environment, const char *name, const char *first,
		    const char *second)
{
	const char **known = find_line(environment, name);
	char *text;

	if (asprintf(&text, "%s=%s%s%s", name, first, *first && *second ? ":" : "", second) < 0)
		return -ENOMEM;

	const char *line = keep(environment, text);

	free(text);
	if (!line)
		return -ENOMEM;
	if (!known)
		return op_vec_push(&environment->lines, line);
	*known = line;
	return 0;
}

static int set(struct opd_environment *public, const char *name, const char *value)
{
	return set_pair(ours(public), name, value, "");
}

static bool is_listed(const char *list, const char *item)
{
	const size_t size = strlen(item);

	for (const char *at = list; size && (at = strstr(at, item)); at++)
		if ((at == list || at[-1] == ':') && (!at[size] || at[size] == ':'))
			return true;
	return false;
}

static int extend(struct op_environment *environment, const char *name, const char *value,
		  bool in_front)
{
	const char **known = find_line(environment, name);
	const char *list = known ? *known + strlen(name) + 1 : getenv(name) ?: "";

	if (is_listed(list, value))
		value = "";
	return set_pair(environment, name, in_front ? value : list, in_front ? list : value);
}

static int prepend(struct opd_environment *public, const char *name, const char *value)
{
	return extend(ours(public), name, value, true);
}

static int append(struct opd_environment *public, const char *name, const char *value)
{
	return extend(ours(public), name, value, false);
}

OP_PRINTF(2, 3) static void log_line(struct opd_environment *public, const char *fmt, ...)
{
	char text[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	op_notice(ours(public)->log, "%s", text);
}

void op_environment_init(struct op_environment *environment, const char *command,
			 const struct op_log *log)
{
	*environment = (struct op_environment){
		.public = { sizeof(environment->public), find_agent, set, prepend, append, log_line,
			    command },
		.log = log,
	};
}

void op_environment_free(struct op_environment *environment)
{
	op_vec_free(&environment->lines);
	op_pool_free(&environment->texts);
}

int op_environment_add(struct op_environment *environment, const struct op_feature *feature,
		       const char *args, struct op_error *err)
{
	if (!feature->agent.environment)
		return 0;
	op_set_error(err, ENOMEM, "out of memory");
	if (feature->agent.environment(&environment->public, args, err) < 0)
		return op_fail_within(err, "feature %s", feature->name);
	return 0;
}

int op_environment_direct(struct op_environment *environment, const char *dir, struct op_error *err)
{
	char name[OP_AGENT_SOCKET_SIZE], owner[16];
	struct stat st;

	if (op_agent_socket_name(name, dir, err) < 0)
		return op_failure(err->code);
	snprintf(owner, sizeof(owner), "%u", stat(dir, &st) == 0 ? st.st_uid : geteuid());
	return set_pair(environment, OPA_VARIABLE, owner, name) < 0 ? op_nomem(err) : 0;
}
