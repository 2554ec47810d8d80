/*
 * Runs a program one instruction at a time, and unwinds it at each. The right answer comes from
 * watching its calls and returns. arm64 programs run in qemu, and are stepped by its gdb server.
 */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/unit/unwinding.h"

#define SOURCE "'" OP_TESTS "/programs/obstacles.c'"
#define ARM64_ROOT "/usr/aarch64-linux-gnu"
#define ARM64_GCC "aarch64-linux-gnu-gcc "
#define ONLY_DEBUG_FRAME "-g -fno-asynchronous-unwind-tables -fno-unwind-tables "
#define I386 "-m32 -ffreestanding -nostdlib -static "

/* The gdb protocol has signal numbers of its own. */
enum {
	GDB_SIGUSR1 = 30,
	GDB_SIGUSR2 = 31
};

struct call {
	uint64_t pc, sp; /* as they will be when it is over */
	bool is_signal;
};

static struct {
	const struct opimg_machine *machine;
	pid_t pid;
	int memory, server;
	struct opimg_regs regs;
	struct call calls[MAX_FRAMES / 2];
	size_t depth;
} child;

static const char *ask_server(const char *request)
{
	static char reply[2048];
	unsigned int sum = 0;
	size_t size = 0;

	for (const char *at = request; *at; at++)
		sum += (unsigned char)*at;
	dprintf(child.server, "$%s#%02x", request, sum & 0xff);
	while (size < 3 || reply[size - 3] != '#') {
		const ssize_t got = read(child.server, reply + size, sizeof(reply) - size);

		insist(got > 0, "qemu did not answer '%s'", request);
		size += (size_t)got;
	}
	dprintf(child.server, "+");
	return (const char *)memchr(reply, '$', size) + 1;
}

static uint64_t from_hex(const char *text, size_t digits)
{
	char number[17] = "";

	return strtoull(memcpy(number, text, digits), NULL, 16);
}

static int resume_emulated(bool one_step, int signal)
{
	char request[16] = { one_step ? 's' : 'c' };
	uint64_t values[OPIMG_MAX_REGS];

	if (signal)
		snprintf(request, sizeof(request), "vCont;S%02x", GDB_SIGUSR1);

	const char *reply = ask_server(request);
	const uint64_t stop = from_hex(reply + 1, 2);

	insist(reply[0] == 'T' || reply[0] == 'S', "the program ended: %.3s", reply);
	reply = ask_server("g");
	for (size_t i = 0; i < OPIMG_MAX_REGS; i++)
		values[i] = be64toh(from_hex(reply + 16 * i, 16));
	opimg_regs_from_perf(&child.regs, child.machine, opimg_perf_mask(child.machine), values);
	return stop == GDB_SIGUSR1 ? SIGUSR1 : stop == GDB_SIGUSR2 ? SIGUSR2 : (int)stop;
}

static int resume_native(bool one_step, int signal)
{
	int status;

	ptrace(one_step ? PTRACE_SINGLESTEP : PTRACE_CONT, child.pid, 0, (long)signal);
	insist(waitpid(child.pid, &status, 0) > 0 && WIFSTOPPED(status), "the program ended");
#ifdef __x86_64__
	struct user_regs_struct r;

	insist(ptrace(PTRACE_GETREGS, child.pid, 0, &r) == 0, "cannot read registers");

	const uint64_t values[] = { r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
				    r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15 };

	opimg_regs_from_perf(&child.regs, child.machine, opimg_perf_mask(opimg_machine(EM_X86_64)),
			     values);
#endif
	return WSTOPSIG(status);
}

/* Gives the signal that it stopped for. */
static int resume(bool one_step, int signal)
{
	return (child.server ? resume_emulated : resume_native)(one_step, signal);
}

static void start(unsigned int elf_machine, const char *cpu)
{
	const struct sockaddr_un address = { AF_UNIX, "gdb" };
	const bool is_emulated = elf_machine == EM_AARCH64;

	child.machine = opimg_machine(elf_machine);
	child.pid = fork();
	if (child.pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (is_emulated)
			execlp("qemu-aarch64", "qemu-aarch64", "-cpu", cpu, "-L", ARM64_ROOT, "-g",
			       address.sun_path, "./prog", NULL);
		else if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
			execl("./prog", "prog", NULL);
		_exit(1);
	}
	follow_process(child.pid, is_emulated);
	if (!is_emulated) {
		int status;

		if (waitpid(child.pid, &status, 0) < 0 || !WIFSTOPPED(status))
			skip_test("this kernel will not run and trace the program");
		return;
	}
	child.server = socket(AF_UNIX, SOCK_STREAM, 0);
	while (connect(child.server, (const void *)&address, sizeof(address)) < 0) {
		insist(waitpid(child.pid, NULL, WNOHANG) == 0, "qemu ended");
		usleep(10000);
	}
}

static struct opimg_stack copy_stack(void)
{
	static uint8_t bytes[32768];
	const uint64_t sp = child.regs.value[child.machine->sp];
	const ssize_t size = pread(child.memory, bytes, sizeof(bytes), (off_t)sp);

	insist(size > 0, "cannot read the stack");
	return (struct opimg_stack){ child.machine, bytes, sp, (uint64_t)size };
}

/* Notes what the step from @before has done to the calls in progress. */
static void watch(const struct opimg_regs *before, const struct opimg_stack *stack, bool signalled)
{
	const struct opimg_machine *machine = child.machine;
	const uint64_t pc = child.regs.value[machine->pc], sp = stack->start;
	const uint64_t old_pc = before->value[machine->pc], old_sp = before->value[machine->sp];
	const struct call *last = child.depth ? &child.calls[child.depth - 1] : NULL;
	uint64_t link = child.regs.value[machine->link] & machine->code_mask;
	bool has_called = link == old_pc + 4;

	if (machine->link == machine->pc) {
		opimg_stack_read(stack, sp, machine->word, &link);
		has_called = sp == old_sp - machine->word && link > old_pc && link < old_pc + 16;
	}
	if (signalled) {
		child.calls[child.depth++] = (struct call){ old_pc, old_sp, true };
		child.calls[child.depth++] = (struct call){ link, 0, false };
	} else if (has_called && pc != link) {
		child.calls[child.depth++] = (struct call){ link, old_sp, false };
	} else if (last && sp >= last->sp && (last->is_signal || pc == last->pc)) {
		child.depth--;
	}
}

/* @outer is the stack of main(), which stays. */
static bool is_right(const struct opimg_stack *stack, const struct trace *outer)
{
	struct trace ours,
		right = { OPIMG_WHOLE, 1, { child.regs.value[child.machine->pc] }, { 0 } };

	for (size_t i = child.depth; i--;)
		right.pc[right.depth++] = child.calls[i].pc;
	for (size_t i = 1; i < outer->depth; i++)
		right.pc[right.depth++] = outer->pc[i];
	unwind((struct opimg_walk){ .regs = &child.regs, .stack = *stack }, &ours);
	if (ours.end == OPIMG_WHOLE && ours.depth == right.depth &&
	    memcmp(ours.pc, right.pc, right.depth * sizeof(*right.pc)) == 0)
		return true;
	print_trace("right", &right);
	print_trace(" ours", &ours);
	return false;
}

static void step_through(const char *compiler, unsigned int elf_machine)
{
	size_t steps = 0, signals = 0, wrong = 0;
	struct trace outer;
	char path[64];

	run("%s -o prog " SOURCE, compiler);
	/* The start-up files have no landing pads, so a CPU that wants them would stop there. */
	start(elf_machine, strstr(compiler, "force-bti") ? "cortex-a72" : "max,pauth-impdef=on");
	ck_assert_int_eq(resume(false, 0), SIGUSR2);
	snprintf(path, sizeof(path), "/proc/%d/mem", child.pid);
	child.memory = open(path, O_RDONLY);
	unwind((struct opimg_walk){ .regs = &child.regs, .stack = copy_stack() }, &outer);
	ck_assert(outer.end == OPIMG_WHOLE && outer.depth > 1);
	for (int stop = SIGTRAP; stop != SIGUSR2 && wrong < 3; steps++) {
		const struct opimg_regs before = child.regs;
		const bool signalled = stop == SIGUSR1;

		insist(signalled || stop == SIGTRAP, "the program got signal %d", stop);
		stop = resume(true, signalled ? SIGUSR1 : 0);

		const struct opimg_stack stack = copy_stack();

		watch(&before, &stack, signalled);
		wrong += !is_right(&stack, &outer);
		signals += signalled;
	}
	kill(child.pid, SIGKILL);
	waitpid(child.pid, NULL, 0);
	printf("%zu instructions: %s\n", steps, compiler);
	ck_assert_msg(!wrong, "wrong stacks from: %s", compiler);
	ck_assert(steps > 300 && signals > 0 && child.depth == 0);
}

static const char *const x86_64_builds[] = {
	"gcc -O2 -Wl,-z,lazy",
	"gcc -O0 -no-pie -Wl,-z,now",
	"gcc -O2 -static",
	"gcc -O2 -fcf-protection -Wl,-z,lazy,-z,ibtplt",
	"gcc -O2 -Wl,-z,lazy,--no-ld-generated-unwind-info",
	"gcc -O2 -fcf-protection -Wl,-z,lazy,-z,ibtplt,--no-ld-generated-unwind-info",
	"gcc -O2 -fuse-ld=gold -Wl,-z,lazy",
	"gcc -O2 -fuse-ld=lld -Wl,-z,lazy",
	"gcc -O2 -fuse-ld=lld -fcf-protection -Wl,-z,lazy,-z,force-ibt 2>/dev/null",
	"gcc -O2 -fuse-ld=mold -Wl,-z,lazy",
	"gcc -O2 -fuse-ld=mold -fcf-protection -Wl,-z,lazy,-z,ibt",
	"gcc -O2 -Wl,--no-eh-frame-hdr",
	("gcc -O2 " ONLY_DEBUG_FRAME),
	"clang -O2",
};

static const char *const i386_builds[] = {
	"gcc -O2 " I386,
	"gcc -O0 -fno-pie " I386,
};

static const char *const arm64_builds[] = {
	ARM64_GCC "-O2 -mbranch-protection=pac-ret -Wl,-z,lazy",
	"ln -s $(command -v ld.lld) . && " ARM64_GCC "-O2 -B. -fuse-ld=lld -Wl,-z,lazy",
	"ln -s $(command -v ld.mold) . && " ARM64_GCC "-O2 -B. -fuse-ld=mold -Wl,-z,lazy",
	ARM64_GCC "-O2 -fomit-frame-pointer -static",
	ARM64_GCC "-O2 -mbranch-protection=pac-ret+leaf+bti -Wl,-z,lazy,-z,force-bti 2>/dev/null",
	ARM64_GCC "-O2 -mbranch-protection=pac-ret+b-key -Wl,-z,now",
	ARM64_GCC "-O0 -mbranch-protection=pac-ret -Wl,-z,now " ONLY_DEBUG_FRAME,
};

static void require_compiler(const char *compiler)
{
	if (strstr(compiler, "aarch64"))
		require("command -v qemu-aarch64 && command -v " ARM64_GCC "&& ls " ARM64_ROOT
			"/lib/libc.a");
	else if (opimg_native_machine() != EM_X86_64)
		skip_test("needs an x86-64 machine");
	if (strstr(compiler, "=gold"))
		require("command -v ld.gold");
	if (strstr(compiler, "=lld"))
		require("command -v ld.lld");
	if (strstr(compiler, "=mold"))
		require("command -v ld.mold");
	if (strstr(compiler, "clang"))
		require("command -v clang");
}

START_TEST(x86_64_stacks_are_right_at_every_instruction)
{
	require_compiler(x86_64_builds[_i]);
	step_through(x86_64_builds[_i], EM_X86_64);
}

START_TEST(i386_stacks_are_right_at_every_instruction)
{
	require_compiler(i386_builds[_i]);
	step_through(i386_builds[_i], EM_386);
}

START_TEST(arm64_stacks_are_right_at_every_instruction)
{
	require_compiler(arm64_builds[_i]);
	step_through(arm64_builds[_i], EM_AARCH64);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, x86_64_stacks_are_right_at_every_instruction, 0,
			    OP_COUNT_OF(x86_64_builds));
	tcase_add_loop_test(tests, i386_stacks_are_right_at_every_instruction, 0,
			    OP_COUNT_OF(i386_builds));
	tcase_add_loop_test(tests, arm64_stacks_are_right_at_every_instruction, 0,
			    OP_COUNT_OF(arm64_builds));
}
