/*
 * Runs slow BPF programs on a socket of its own. Each argument is a step:
 *   load:NAME  loads one, where the last one was if the kernel allows, and prints its address
 *   run        keeps it busy for a fifth of a second
 *   unload     waits until the kernel has let go of it
 *   wait       says "done" and reads a line
 * Exits with 77 if BPF programs cannot be loaded and compiled.
 */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LENGTH 4000
#define ATTEMPTS 20

static int program = -1;
static uint64_t address;
static uint32_t id;

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

/* Divides the packet's length again and again, and then drops the packet. */
static void load_once(const char *name)
{
	static struct bpf_insn code[LENGTH];
	static union bpf_attr load, query;
	static struct bpf_prog_info info;

	code[0] = (struct bpf_insn){ .code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1 };
	for (int i = 1; i < LENGTH - 2; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_DIV | BPF_K, .imm = 3 };
	code[LENGTH - 2] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	code[LENGTH - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insn_cnt = LENGTH;
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) "GPL";
	memset(load.prog_name, 0, sizeof(load.prog_name));
	snprintf(load.prog_name, sizeof(load.prog_name), "%s", name);
	program = bpf(BPF_PROG_LOAD, &load);

	memset(&info, 0, sizeof(info));
	address = 0;
	info.nr_jited_ksyms = 1;
	info.jited_ksyms = (uintptr_t)&address;
	query.info.bpf_fd = (uint32_t)program;
	query.info.info_len = sizeof(info);
	query.info.info = (uintptr_t)&info;
	if (bpf(BPF_OBJ_GET_INFO_BY_FD, &query) < 0 || !address)
		exit(77);
	id = info.id;
}

static void unload(void)
{
	static union bpf_attr query;

	query.prog_id = id;
	do {
		close(program);
		usleep(50000);
	} while ((program = bpf(BPF_PROG_GET_FD_BY_ID, &query)) >= 0);
}

static void load(const char *name)
{
	const uint64_t wanted = address;

	load_once(name);
	for (int i = 0; wanted && address != wanted && i < ATTEMPTS; i++) {
		unload();
		load_once(name);
	}
	fprintf(stderr, "loaded at %llx\n", (unsigned long long)address);
}

static void run(void)
{
	const clock_t end = clock() + CLOCKS_PER_SEC / 5;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) < 0 ||
	    setsockopt(pair[0], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) < 0)
		exit(1);
	while (clock() < end)
		for (int i = 0; i < 100; i++)
			send(pair[1], "x", 1, MSG_DONTWAIT);
	close(pair[0]);
	close(pair[1]);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strncmp(argv[i], "load:", 5) == 0)
			load(argv[i] + 5);
		else if (strcmp(argv[i], "run") == 0)
			run();
		else if (strcmp(argv[i], "unload") == 0)
			unload();
		else if (puts("done") < 0 || fflush(stdout) != 0 || getchar() == EOF)
			return 1;
	}
	return 0;
}
