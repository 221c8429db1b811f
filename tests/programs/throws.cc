// Throws through frames with destructors, 100 times.
#include <cstdio>
#include <stdexcept>

static int destroyed;

struct Guard {
	__attribute__((noinline)) ~Guard()
	{
		destroyed++;
	}
};

__attribute__((noinline)) static void descend(int depth) // NOLINT(misc-no-recursion)
{
	Guard guard;
	if (!depth)
		throw std::runtime_error("bottom");
	descend(depth - 1);
}

int main()
{
	for (int i = 0; i < 100; i++) {
		try {
			descend(2);
		} catch (const std::exception &) {
			destroyed += 1000;
		}
	}
	std::printf("%d\n", destroyed);
}
