// Loads and unloads each library that it is given, so that they come to lie at the same address.
#include <dlfcn.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		if (!library || dlclose(library))
			return 1;
	}
	return 0;
}
