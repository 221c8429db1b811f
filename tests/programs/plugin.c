// Spends 100 ms in a static function NAME. Built as a library, or several times over into one program.
#include "spin.h"

#ifndef NAME
#define NAME work
#endif

DISTINCT static void NAME(void)
{
	SPIN_MS(100);
}

__attribute__((constructor)) DISTINCT static void on_load(void)
{
	NAME();
}
