/* Spends its time in a member of a template. */
#include <ctime>

namespace geo
{
template <typename T> struct grid {
	__attribute__((noinline, noipa)) T sum(int rounds) const
	{
		volatile T total = 0;

		for (int i = 0; i < rounds; i++)
			total = total + 1;
		return total;
	}
};
} // namespace geo

int main()
{
	while (std::clock() < CLOCKS_PER_SEC / 10)
		geo::grid<long>().sum(1000000);
}
