/* Variables and code for made-up recordings to point at. Each variable fills one cache line. */
#define LINE __attribute__((aligned(64)))
#define KEPT __attribute__((noinline))

LINE long per_thread[8];
LINE long total[8];
LINE long mine[8];
LINE long settings[8] = { 1 };
LINE long queue[8];

KEPT void count_own(int thread)
{
	per_thread[thread]++;
}

KEPT void count_all(void)
{
	__atomic_fetch_add(&total[0], 1, __ATOMIC_RELAXED);
}

KEPT long look_up(int key)
{
	return settings[key] + mine[key];
}

KEPT long walk(const volatile long *cells)
{
	long sum = cells[0]; /* first load */

	sum *= cells[4]; /* second load */
	return sum;
}

int main(int argc, char **argv)
{
	(void)argv;
	count_own(argc);
	count_all();
	return (int)(look_up(argc) + walk(queue));
}
