/* Stands for another system's kernel: it is linked for several machines, and never run. */
int lock_queue[4];

void leaf(void)
{
	lock_queue[0]++;
}

void middle(void)
{
	leaf();
}

void entry(void)
{
	middle();
}
