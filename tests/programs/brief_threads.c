/* Starts and joins threads that work briefly, one at a time. Usage: brief_threads THREADS ROUNDS */
#include <pthread.h>
#include <stdlib.h>

static void *work(void *rounds)
{
	unsigned long x = 1;

	for (long left = *(const long *)rounds; left > 0; left--) {
		x = x * 6364136223846793005UL + 1;
		__asm__ volatile("" : "+r"(x));
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long rounds = strtol(argv[2], NULL, 10);

	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, work, &rounds) || pthread_join(thread, NULL))
			return 1;
	}
	return 0;
}
