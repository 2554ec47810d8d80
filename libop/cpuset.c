#include "libop/cpuset.h"

#include <ctype.h>
#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

static bool parse_cpu(const char **at, unsigned long *cpu)
{
	char *end;

	if (!isdigit((unsigned char)**at))
		return false;
	*cpu = strtoul(*at, &end, 10);
	*at = end;
	return *cpu < OP_MAX_CPUS;
}

int op_cpuset_parse(struct op_cpuset *set, const char *list, struct op_error *err)
{
	*set = (struct op_cpuset){ 0 };
	for (const char *at = list; *at; at += *at == ',') {
		unsigned long first = 0, last;
		bool valid = parse_cpu(&at, &first);

		last = first;
		if (valid && *at == '-') {
			at++;
			valid = parse_cpu(&at, &last) && last >= first;
		}
		if (!valid || (*at && *at != ','))
			return op_fail(err, EINVAL,
				       "'%s' is not a list of CPUs below %d, such as 0,2-5", list,
				       OP_MAX_CPUS);
		for (unsigned long cpu = first; cpu <= last; cpu++)
			set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
	}
	return 0;
}

int op_cpuset_read(struct op_cpuset *set, const char *path, struct op_error *err)
{
	OP_AUTO_FREE char *list = NULL;
	ssize_t size = op_read_file(AT_FDCWD, path, (size_t)64 << 10, &list, err);

	if (size < 0)
		return (int)size;
	return op_cpuset_parse(set, op_trim(list), err) < 0 ? op_fail_within(err, "%s", path) : 0;
}

int op_cpuset_online(struct op_cpuset *set, struct op_error *err)
{
	return op_cpuset_read(set, "/sys/devices/system/cpu/online", err);
}

void op_cpuset_fill(struct op_cpuset *set)
{
	memset(set, 0xff, sizeof(*set));
}

unsigned int op_cpuset_count(const struct op_cpuset *set)
{
	int count = 0;

	for (size_t i = 0; i < OP_COUNT_OF(set->words); i++)
		count += __builtin_popcountll(set->words[i]);
	return (unsigned int)count;
}

unsigned int op_cpuset_next(const struct op_cpuset *set, unsigned int cpu)
{
	while (cpu < OP_MAX_CPUS) {
		uint64_t rest = set->words[cpu / 64] >> (cpu % 64);

		if (rest)
			return cpu + (unsigned int)__builtin_ctzll(rest);
		cpu = (cpu / 64 + 1) * 64;
	}
	return OP_MAX_CPUS;
}
