/*
 * Samples real programs, and unwinds each copy both with our walker and with libdw's.
 * UNWIND_SAMPLES sets how many are taken from each.
 */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <elfutils/version.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/ring.h"
#include "libimage/elf.h"
#include "tests/unit/unwinding.h"

#define COPY_SIZE 32768
#define RING_SIZE (512 << 10)

static const struct workload {
	const char *needs, *build, *command;
} workloads[] = {
	{ "ls /usr/bin/python3", "true", "/usr/bin/python3 \"$T/workloads/interp.py\" 1000" },
	{ "true", "gcc -O2 -pthread -o prog \"$T/workloads/split.c\"", "./prog 1000 2" },
	{ "true", "gcc -O2 -static -pthread -o prog \"$T/workloads/split.c\"", "./prog 1000" },
	{ "true", "gcc -O2 -o prog \"$T/programs/obstacles.c\"", "./prog forever" },
	{ "command -v openssl", "true",
	  "openssl speed -seconds 1 -bytes 256 rsa2048 sha256 ecdsap256 aes-128-cbc 2>&1" },
	{ "true",
	  "seq 30000 | sed 's/.*/int f&(int n) { int s = 0; while (n--) s += n * n % &;"
	  " return s; }/' >big.c",
	  "$(gcc -print-prog-name=cc1) -quiet -O2 big.c -o /dev/null" },
};

/* What libdw is unwinding, and what it has found. */
static struct {
	Dwfl *dwfl;
	struct opimg_regs regs;
	struct opimg_stack stack;
	struct trace trace;
	bool lacks_rule, lacks_register; /* in its last frame */
} theirs;

struct counts {
	size_t samples, frames, equal, without_rule, register_lost;
};

static pid_t next_thread(Dwfl *dwfl, void *arg, void **thread)
{
	(void)dwfl, (void)arg;
	return *thread ? 0 : (*thread = &theirs, 1);
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *value, void *arg)
{
	const uint64_t at = address - theirs.stack.start;

	(void)dwfl, (void)arg;
	if (at >= theirs.stack.size || at + sizeof(*value) > theirs.stack.size)
		return false;
	memcpy(value, theirs.stack.bytes + at, sizeof(*value));
	return true;
}

static bool give_registers(Dwfl_Thread *thread, void *arg)
{
	const struct opimg_machine *machine = theirs.stack.machine;

	(void)arg;
	dwfl_thread_state_register_pc(thread, theirs.regs.value[machine->pc]);
	return dwfl_thread_state_registers(thread, 0, OP_MAX(machine->pc, machine->link + 1U),
					   theirs.regs.value);
}

static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			 const char *file, const char *link, GElf_Word crc, char **found)
{
	(void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc;
	*found = NULL;
	return -1;
}

static Dwfl_Module *module_at(uint64_t address)
{
	static const struct mapping *reported[256];
	const struct mapping *mapping = find_mapping(address);
	uint64_t linked;
	size_t i = 0;

	if (!mapping || !mapping->image ||
	    !opimg_address(mapping->image, address - mapping->start + mapping->offset, &linked))
		return NULL;
	while (reported[i] && reported[i] != mapping)
		i++;
	if (!reported[i]) {
		reported[i] = mapping;
		if (mapping->image->bytes) {
			OP_AUTO_FILE FILE *file = fopen(mapping->path, "w");

			fwrite(mapping->image->bytes, 1, mapping->image->size, file);
		}
		dwfl_report_begin_add(theirs.dwfl);
		dwfl_report_elf(theirs.dwfl, mapping->path, mapping->path, -1, address - linked,
				true);
		dwfl_report_end(theirs.dwfl, NULL, NULL);
	}
	return dwfl_addrmodule(theirs.dwfl, address);
}

/*
 * libdw forgets a register that an epilogue has popped, for its slot is no longer in the copy, and
 * on x86-64 forgets %rbx in any frame that leaves it alone. It stops where a CFA needs one.
 */
static bool lacks_register(Dwfl_Frame *state, Dwarf_Frame *row)
{
#if _ELFUTILS_PREREQ(0, 188)
	Dwarf_Word value;
#endif
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(row, &ops, &count) < 0 || !count)
		return false;

	const unsigned int reg =
		ops->atom == DW_OP_bregx ? (unsigned int)ops->number : ops->atom - 0U - DW_OP_breg0;

#if _ELFUTILS_PREREQ(0, 188)
	return dwfl_frame_reg(state, reg, &value) != 0;
#else
	return state && reg != theirs.stack.machine->sp;
#endif
}

/*
 * gcc's rule for %rbp in a realigned frame is "where %rbp points", even once it is popped. libdw
 * then restores it a second time. test_unwind_steps.c shows that our stacks there are right.
 */
static bool has_stale_rule(Dwarf_Frame *row)
{
	const unsigned int fp = theirs.stack.machine->fp;
	Dwarf_Op room[3], *cfa, *ops;
	size_t count;

	return dwarf_frame_cfa(row, &cfa, &count) == 0 && count == 1 &&
	       dwarf_frame_register(row, (int)fp, room, &ops, &count) == 0 && count &&
	       ops[count - 1].atom == DW_OP_breg0 + fp;
}

static int on_frame(Dwfl_Frame *state, void *arg)
{
	Dwarf_Addr pc, bias;
	Dwarf_Frame *row;
	bool is_exact;

	(void)arg;
	/* Asking whether it is exact makes libdw unwind the frame, for which it needs the file. */
	if (!dwfl_frame_pc(state, &pc, NULL) || !find_mapping(pc))
		return DWARF_CB_ABORT;

	Dwfl_Module *module = module_at(pc);
	Dwarf_CFI *cfi = module ? dwfl_module_eh_cfi(module, &bias) : NULL;

	dwfl_frame_pc(state, &pc, &is_exact);
	theirs.trace.pc[theirs.trace.depth++] = pc;
	theirs.lacks_rule = !cfi || dwarf_cfi_addrframe(cfi, pc - !is_exact - bias, &row) < 0;
	if (theirs.lacks_rule)
		return DWARF_CB_ABORT;
	theirs.lacks_register = lacks_register(state, row) || has_stale_rule(row);
	free(row);
	return theirs.lacks_register || theirs.trace.depth == MAX_FRAMES ? DWARF_CB_ABORT
									 : DWARF_CB_OK;
}

static void compare(struct counts *counts)
{
	static const Dwfl_Thread_Callbacks callbacks = { .next_thread = next_thread,
							 .memory_read = read_word,
							 .set_initial_registers = give_registers };
	struct trace ours;

	if (!module_at(theirs.regs.value[theirs.stack.machine->pc]))
		return;
	if (!counts->samples++)
		ck_assert(dwfl_attach_state(theirs.dwfl, NULL, 1, &callbacks, NULL));
	theirs.trace.depth = 0;
	dwfl_getthread_frames(theirs.dwfl, 1, on_frame, NULL);
	unwind((struct opimg_walk){ .regs = &theirs.regs, .stack = theirs.stack }, &ours);

	const size_t depth = theirs.trace.depth;

	if (!depth || ours.depth < depth ||
	    memcmp(ours.pc, theirs.trace.pc, depth * sizeof(*ours.pc)) != 0 ||
	    (ours.depth > depth && !theirs.lacks_rule && !theirs.lacks_register)) {
		print_trace("libdw", &theirs.trace);
		print_trace(" ours", &ours);
		ck_abort_msg("the stacks differ");
	}
	counts->frames += depth;
	if (ours.depth == depth)
		counts->equal++;
	else if (theirs.lacks_rule)
		counts->without_rule++;
	else
		counts->register_lost++;
}

/*
 * The record has the process and thread, the ABI, registers, a size, the copy, and the size used.
 */
static void take_sample(const uint64_t *words, pid_t pid, struct counts *counts)
{
	const struct opimg_machine *machine = opimg_machine(opimg_native_machine());
	const uint64_t mask = opimg_perf_mask(machine);
	const uint64_t *copy = words + 2 + __builtin_popcountll(mask);

	if ((uint32_t)words[0] != (uint32_t)pid || words[1] != PERF_SAMPLE_REGS_ABI_64 || !copy[0])
		return;
	opimg_regs_from_perf(&theirs.regs, machine, mask, words + 2);
	theirs.stack =
		(struct opimg_stack){ machine, (const uint8_t *)(copy + 1),
				      theirs.regs.value[machine->sp], copy[1 + copy[0] / 8] };
	compare(counts);
}

/* It stays on one CPU, so that one ring serves all of its threads. */
static pid_t start(const char *command, int cpu)
{
	char script[512];
	cpu_set_t cpus;
	int status;

	snprintf(script, sizeof(script), "exec >/dev/null %s", command);

	const pid_t pid = fork();

	if (pid == 0) {
		CPU_ZERO(&cpus);
		CPU_SET((size_t)cpu, &cpus);
		sched_setaffinity(0, sizeof(cpus), &cpus);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		raise(SIGSTOP);
		execl("/bin/sh", "sh", "-c", script, NULL);
		_exit(1);
	}
	ck_assert(waitpid(pid, &status, WUNTRACED) == pid);
	return pid;
}

static int open_event(pid_t pid, int cpu)
{
	const struct opimg_machine *machine = opimg_machine(opimg_native_machine());
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 487000,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = machine ? opimg_perf_mask(machine) : 0,
		.sample_stack_user = COPY_SIZE,
		.inherit = 1,
		.exclude_kernel = 1,
		.wakeup_events = 4,
	};

	return (int)syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0);
}

/* Until the shell has made way for it, the mappings are not the program's. */
static void wait_for_program(pid_t pid)
{
	char path[64], name[32] = "sh";

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	while (strcmp(name, "sh") == 0 || op_starts_with(name, "test_") ||
	       op_starts_with(name, "qemu")) {
		insist(waitpid(pid, NULL, WNOHANG) == 0, "the program did not start");
		usleep(1000);
		op_read_line(path, name, sizeof(name));
	}
}

static void sample(const char *command, size_t wanted, struct counts *counts)
{
	static struct opd_record_copy room;
	const int cpu = sched_getcpu();
	const pid_t pid = start(command, cpu);
	struct pollfd event = { open_event(pid, cpu), POLLIN, 0 };
	const struct perf_event_header *record;
	struct opd_ring ring;

	if (event.fd < 0)
		skip_test("perf_event_open is refused here");
	kill(pid, SIGCONT);
	wait_for_program(pid);
	follow_process(pid, false);
	ck_assert_int_eq(opd_ring_map(&ring, event.fd, RING_SIZE), 0);
	while (counts->samples < wanted && poll(&event, 1, -1) > 0 && !(event.revents & POLLHUP)) {
		opd_ring_refresh(&ring);
		for (; (record = opd_ring_peek(&ring, &room)); opd_ring_skip(&ring, record))
			if (record->type == PERF_RECORD_SAMPLE)
				take_sample((const void *)(record + 1), pid, counts);
	}
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

START_TEST(stacks_equal_those_of_libdw)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = no_debug_file };
	const struct workload *workload = &workloads[_i];
	struct counts counts = { 0 };
	uint64_t wanted;

	ck_assert(op_parse_uint(getenv("UNWIND_SAMPLES") ?: "500", &wanted));
	setenv("T", OP_TESTS, 1);
	require(workload->needs);
	run("%s", workload->build);
	theirs.dwfl = dwfl_begin(&callbacks);
	sample(workload->command, wanted, &counts);
	dwfl_end(theirs.dwfl);
	printf("%zu samples, %zu frames: %zu equal, %zu until libdw has no rule, "
	       "%zu until it has lost a register: %s\n",
	       counts.samples, counts.frames, counts.equal, counts.without_rule,
	       counts.register_lost, workload->command);
	ck_assert(counts.samples >= 100 && counts.frames > 2 * counts.samples && counts.equal);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, stacks_equal_those_of_libdw, 0, OP_COUNT_OF(workloads));
}
