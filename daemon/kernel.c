#include "daemon/kernel.h"

#include <limits.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/kallsyms.h"

/* Only per-CPU variables come before _stext, a few hundred of them. */
#define MAX_LINES_BEFORE_STEXT 8192

FILE *opd_kernel_open(const struct opd_kernel *kernel, const char *name)
{
	char path[PATH_MAX];

	return op_path(path, "%s/%s", kernel->root ?: "", name) < 0 ? NULL : fopen(path, "re");
}

static long long read_setting(const struct opd_kernel *kernel, const char *name)
{
	char path[PATH_MAX];
	long long value = 0;

	if (op_path(path, "%s/proc/sys/kernel/%s", kernel->root ?: "", name) == 0)
		op_read_number(path, &value);
	return value;
}

void opd_kernel_warn(struct opd_kernel *kernel, const struct op_log *log)
{
	static const char lead[] = "kernel code will have no names";

	if (kernel->warned)
		return;
	kernel->warned = true;

	OP_AUTO_FILE FILE *list = opd_kernel_open(kernel, "proc/kallsyms");
	const char *trouble = list ? NULL : strerror(errno);
	long long restricted = read_setting(kernel, "kptr_restrict");
	long long paranoid = read_setting(kernel, "perf_event_paranoid");

	if (trouble)
		op_notice(log, "%s: cannot read /proc/kallsyms (%s); it needs CONFIG_KALLSYMS",
			  lead, trouble);
	else if (restricted >= 2)
		op_notice(log,
			  "%s: kernel.kptr_restrict is %lld, which hides addresses even from root; "
			  "run 'sysctl kernel.kptr_restrict=1' and profile as root",
			  lead, restricted);
	else if (restricted == 1)
		op_notice(log,
			  "%s: kernel.kptr_restrict is 1; profile with CAP_SYSLOG, as root has, "
			  "or run 'sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1'",
			  lead);
	else if (paranoid > 1)
		op_notice(log,
			  "%s: kernel.perf_event_paranoid is %lld; profile with CAP_SYSLOG, as "
			  "root has, or run 'sysctl kernel.perf_event_paranoid=1'",
			  lead, paranoid);
	else
		op_notice(log,
			  "%s: /proc/kallsyms shows no addresses; if this is a container, "
			  "unmask that file or profile from the host",
			  lead);
}

uint64_t opd_kernel_early_symbol(const struct opd_kernel *kernel, const char *name)
{
	OP_AUTO_FILE FILE *list = opd_kernel_open(kernel, "proc/kallsyms");
	struct opd_kallsyms_line line;

	for (int i = 0; list && i < MAX_LINES_BEFORE_STEXT && opd_kallsyms_next(list, &line); i++)
		if (strcmp(line.name, name) == 0)
			return line.address;
	return 0;
}

void opd_kernel_find_scheduler(struct opd_kernel *kernel)
{
	if (kernel->has_sought_scheduler)
		return;
	kernel->has_sought_scheduler = true;

	const uint64_t stext = opd_kernel_early_symbol(kernel, "_stext");
	OP_AUTO_FILE FILE *list = stext ? opd_kernel_open(kernel, "proc/kallsyms") : NULL;
	struct opd_kallsyms_line line;
	uint64_t start = 0;

	while (list && !kernel->scheduler_end && opd_kallsyms_next(list, &line)) {
		if (strcmp(line.name, "__sched_text_start") == 0) {
			start = line.address;
		} else if (start && strcmp(line.name, "__sched_text_end") == 0) {
			kernel->scheduler_start = start - stext;
			kernel->scheduler_end = line.address - stext;
		}
	}
}

/* _etext is at the far end of kallsyms, but root can see the size of the code in /proc/iomem. */
static uint64_t read_code_size(const struct opd_kernel *kernel)
{
	OP_AUTO_FILE FILE *map = opd_kernel_open(kernel, "proc/iomem");
	char line[256], *rest;

	while (map && fgets(line, sizeof(line), map)) {
		uint64_t first = strtoull(line, &rest, 16);
		uint64_t last = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;

		if (last > first && op_starts_with(rest, " : Kernel code"))
			return last - first + 1;
	}
	return 0;
}

/* "name size users dependants state address [taints]" */
static bool parse_module(char *line, struct opd_module *module)
{
	char *fields[6], *rest = NULL;
	uint64_t size;

	for (size_t i = 0; i < OP_COUNT_OF(fields); i++)
		if (!(fields[i] = strtok_r(i ? NULL : line, " \t\r\n", &rest)))
			return false;
	*module = (struct opd_module){ 0 };
	if (!op_parse_uint(fields[1], &size) || !op_parse_uint(fields[5], &module->start))
		return false;
	module->end = module->start + size;
	snprintf(module->name, sizeof(module->name), "[%.61s]", fields[0]);
	return module->start && module->end > module->start;
}

static int compare_modules(const void *a, const void *b)
{
	const struct opd_module *left = a, *right = b;

	return OP_COMPARE(left->start, right->start);
}

bool opd_kernel_read_modules(struct opd_kernel *kernel)
{
	OP_AUTO_FILE FILE *list = opd_kernel_open(kernel, "proc/modules");
	OP_AUTO_FREE __typeof__(kernel->modules) old = kernel->modules;
	OP_AUTO_FREE char *line = NULL;
	struct opd_module module;
	size_t room = 0;

	memset(&kernel->modules, 0, sizeof(kernel->modules));
	while (list && getline(&line, &room, list) > 0)
		if (parse_module(line, &module) && op_vec_push(&kernel->modules, module) < 0)
			break;
	op_vec_sort(&kernel->modules, compare_modules);

	struct opd_module *at = kernel->modules.at;
	size_t count = kernel->modules.count;

	/* The size includes a module's data, which since Linux 6.4 lies elsewhere. */
	for (size_t i = 1; i < count; i++)
		at[i - 1].end = OP_MIN(at[i - 1].end, at[i].start);
	if (count == old.count && (!count || memcmp(at, old.at, count * sizeof(*at)) == 0))
		return false;
	kernel->modules_version++;
	return true;
}

void opd_kernel_read(struct opd_kernel *kernel, const struct op_log *log)
{
	if (!kernel->stext) {
		kernel->stext = opd_kernel_early_symbol(kernel, "_stext");

		uint64_t size = kernel->stext ? read_code_size(kernel) : 0;

		kernel->etext = size ? kernel->stext + size : 0;
	}
	if (kernel->stext)
		opd_kernel_read_modules(kernel);
	else
		opd_kernel_warn(kernel, log);
}

void opd_kernel_free(struct opd_kernel *kernel)
{
	op_vec_free(&kernel->modules);
}

static int compare_with_module(const void *key, const void *item)
{
	const struct opd_module *module = item;
	uint64_t address = *(const uint64_t *)key;

	return address < module->start ? -1 : address >= module->end;
}

const struct opd_module *opd_kernel_module(const struct opd_kernel *kernel, uint64_t address)
{
	if (!kernel->modules.count)
		return NULL;
	return bsearch(&address, kernel->modules.at, kernel->modules.count,
		       sizeof(struct opd_module), compare_with_module);
}
