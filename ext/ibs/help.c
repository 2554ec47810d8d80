#include "options.h"

static void print_usage(FILE *out)
{
	fprintf(out,
		"\n"
		"The CPU follows one instruction fetch or one op in every COUNT, and tells all "
		"that\n"
		"happened to it. Each such sample counts under every selected event that it "
		"matches.\n"
		"\n"
		"  -x ibs                                  every event that this CPU can produce\n"
		"  -x ibs:op                               the same, of one section\n"
		"  -x ibs:op:IBS_OP_LOAD,IBS_OP_STORE:500000:1\n"
		"  -x 'ibs:fetch:EVENTS:COUNT:MASK|op:EVENTS:COUNT:MASK'   or as two options\n"
		"  --event=IBS_OP_LOAD:COUNT:MASK:KERNEL:USER\n"
		"\n"
		"Fields may be left off the end. The events of a section share its count and "
		"mask.\n"
		"\n"
		"EVENTS  Names with commas between them. None means all.\n"
		"COUNT   Fetches, ops or cycles a sample, rounded down to a multiple of 16; or a "
		"rate,\n"
		"        as in 1000hz. At least 16 for fetch and 144 for op. The defaults are %d\n"
		"        and %d, or %d with l3miss or latency.\n"
		"MASK    A hexadecimal number or these names, joined with '+'. Left off, it is "
		"random\n"
		"        for fetch and ops for op. Empty, it is 0.\n"
		"\n"
		"  op     ops, 1       count dispatched ops\n"
		"         cycles, 0    count cycles\n"
		"         memlog, 2    log each memory access in ibs_memaccess.log\n"
		"         branchlog, 4 log each branch target in ibs_bta.log\n"
		"  fetch  random       vary the count's low four bits; norandom does not\n"
		"  both   l3miss       keep only L3 misses (Zen 4, Linux 5.19)\n"
		"         latency=N    keep only loads slower than N cycles, 128 to 2048 (Zen 5, "
		"Linux\n"
		"                      6.15), or fetches of at least N, 128 to 1920 (Zen 6, Linux "
		"7.1)\n"
		"         user, kernel keep only that code (Linux 6.14)\n"
		"\n"
		"With l3miss or latency, samples times the count is no total.\n"
		"Before Linux 6.14 IBS needs the right to sample the kernel, and before 6.2 it "
		"needs\n"
		"--system-wide or --cgroup. Virtual machines seldom have it. 'opimport' reads "
		"what\n"
		"'perf record -R -e ibs_op//' recorded, on any machine.\n"
		"\n"
		"Samples are skipped and counted if their payload is short or fits no known "
		"layout, or\n"
		"if the hardware gave no valid address, which is normal for a few.\n"
		"\n"
		"Report with 'opreport --view=' ibs-memory, ibs-branches, ibs-frontend or "
		"ibs-sharing.\n",
		IBS_FETCH_COUNT, IBS_OP_COUNT, IBS_FILTERED_COUNT);
}

void ibs_help(FILE *out)
{
	print_usage(out);
	fputs("\nEvents ('ophelp' says which of them work here):\n", out);
	for (unsigned int counter = 0; counter < ibs_nr_events; counter++)
		fprintf(out, "  %-32s %s\n", ibs_events[counter].about.name,
			ibs_events[counter].about.description);
}
