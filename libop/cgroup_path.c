/*
 *	/docker/ID, /system.slice/docker-ID.scope		Docker
 *	/machine.slice/libpod-ID.scope, /libpod_parent/libpod-ID	Podman
 *	/kubepods/burstable/podUID/ID				Kubernetes without systemd
 *	.../kubepods-burstable-podUID.slice/cri-containerd-ID.scope	with it; also crio-ID.scope
 *	.../kubepods-podUID.slice:cri-containerd:ID		with the two mixed
 *	/lxc.payload.NAME, /lxc.payload/NAME, /lxc/NAME		LXC
 *	/machine.slice/machine-NAME.scope, systemd-nspawn@NAME.service	machined
 */
#include "libop/cgroup_path.h"

#include <opscope/text.h>

#define HEX "0123456789abcdef"
#define ID_SIZE 64
#define POD_UID_SIZE 32 /* without its dashes */

struct walk {
	struct op_cgroup_owners *owners;
	char parent[NAME_MAX + 1];
	bool in_kubepods;
	bool in_container; /* units below this are not the host's */
};

/* Copies what lies between @prefix and @suffix, if @name has both. */
static bool take_between(char *to, const char *name, const char *prefix, const char *suffix)
{
	const size_t around = strlen(prefix) + strlen(suffix);

	if (strlen(name) <= around || !op_starts_with(name, prefix) || !op_ends_with(name, suffix))
		return false;
	op_copy_text(to, strlen(name) - around + 1, name + strlen(prefix));
	return true;
}

/* systemd writes a dash within a name as \x2d. */
static void unescape(char *name)
{
	for (char *at = name; (at = strstr(at, "\\x")); at++) {
		if (strspn(at + 2, HEX) < 2 || op_starts_with(at + 2, "00"))
			continue;
		*at = (char)strtol((const char[]){ at[2], at[3], '\0' }, NULL, 16);
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
}

/* conmon watches a container from outside, under its id. */
static bool take_id(char *container, const char *name)
{
	const size_t end = strlen(name) - (op_ends_with(name, ".scope") ? strlen(".scope") : 0);

	if (end < ID_SIZE || strstr(name, "conmon-"))
		return false;

	const char *id = name + end - ID_SIZE;

	if (strspn(id, HEX) != ID_SIZE || (id > name && id[-1] != '-' && id[-1] != ':'))
		return false;
	op_copy_text(container, ID_SIZE + 1, id);
	return true;
}

static bool take_container(const struct walk *walk, const char *name)
{
	char *container = walk->owners->container;

	if (take_id(container, name) || take_between(container, name, "lxc.payload.", ""))
		return true;
	if (strcmp(walk->parent, "lxc") == 0 || strcmp(walk->parent, "lxc.payload") == 0)
		return take_between(container, name, "", "");
	if (!take_between(container, name, "machine-", ".scope") &&
	    !take_between(container, name, "systemd-nspawn@", ".service") &&
	    !(strcmp(walk->parent, "machine.slice") == 0 && !strstr(name, "conmon-") &&
	      take_between(container, name, "", ".scope")))
		return false;
	unescape(container);
	return true;
}

static void take_pod(char *pod, const char *name)
{
	const char *mark = op_starts_with(name, "pod") ? name : strstr(name, "-pod");
	const char *uid = mark ? strchr(mark, 'd') + 1 : "";
	const size_t size = strspn(uid, HEX "-_");

	if (size < POD_UID_SIZE)
		return;
	op_copy_text(pod, size + 1, uid);
	for (char *at = pod; (at = strchr(at, '_'));)
		*at = '-';
}

static bool is_unit(const char *name)
{
	static const char *const kinds[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	for (size_t i = 0; i < OP_COUNT_OF(kinds); i++)
		if (op_ends_with(name, kinds[i]))
			return true;
	return false;
}

static void descend(struct walk *walk, const char *name)
{
	/* systemd puts '_' before a name that could be taken for one of the kernel's files. */
	if (!walk->in_container && is_unit(name))
		op_copy_text(walk->owners->unit, NAME_MAX + 1, name + (*name == '_'));
	walk->in_kubepods |= strstr(name, "kubepods") != NULL;
	if (walk->in_kubepods)
		take_pod(walk->owners->pod, name);
	walk->in_container |= take_container(walk, name);
	op_copy_text(walk->parent, sizeof(walk->parent), name);
}

void op_cgroup_owners(const char *path, struct op_cgroup_owners *owners)
{
	struct walk walk = { .owners = owners };
	char name[NAME_MAX + 1];

	*owners->container = *owners->pod = *owners->unit = '\0';
	while (*(path += strspn(path, "/"))) {
		const size_t size = strcspn(path, "/");

		op_copy_text(name, OP_MIN(size + 1, sizeof(name)), path);
		descend(&walk, name);
		path += size;
	}
}
