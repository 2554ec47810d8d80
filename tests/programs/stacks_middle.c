/* A frame of stacks.c's that is compiled apart, with other flags. */
void middle(void (*inner)(void))
{
	volatile char pad[200];

	pad[0] = 1;
	inner();
	pad[1] = pad[0];
}
