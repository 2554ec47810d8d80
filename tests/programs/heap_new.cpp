// Every form of new and delete. run() gives 0 if failures were handled as the standard says.
#include <cstdint>
#include <new>

#define STEP extern "C" __attribute__((noinline))

static const std::align_val_t wide{ 64 };
static volatile std::size_t too_much = SIZE_MAX / 2;
static void *volatile kept;
static int nr_handled;

// 13 blocks of 64 bytes and one of none, all freed, and 1000 bytes that stay.
STEP void forms()
{
	operator delete(operator new(64));
	operator delete(operator new(64), 64);
	operator delete(operator new(64, std::nothrow), std::nothrow);
	operator delete(operator new(64, wide), wide);
	operator delete(operator new(64, wide), 64, wide);
	operator delete(operator new(64, wide, std::nothrow), wide, std::nothrow);
	operator delete[](operator new[](64));
	operator delete[](operator new[](64), 64);
	operator delete[](operator new[](64, std::nothrow), std::nothrow);
	operator delete[](operator new[](64, wide), wide);
	operator delete[](operator new[](64, wide), 64, wide);
	operator delete[](operator new[](64, wide, std::nothrow), wide, std::nothrow);
	operator delete(operator new(64));
	operator delete(operator new(0));
	kept = new char[1000];
}

STEP void handler()
{
	kept = new char[5];
	if (++nr_handled == 2)
		std::set_new_handler(nullptr);
}

STEP void afterwards()
{
	kept = new char[77];
}

STEP int run()
{
	forms();
	if (new (std::nothrow) char[too_much])
		return 1;
	std::set_new_handler(handler);
	try {
		kept = new char[too_much];
	} catch (const std::bad_alloc &) {
		afterwards();
		return nr_handled != 2;
	}
	return 1;
}

int main()
{
	return run();
}
