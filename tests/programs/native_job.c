// SPDX-License-Identifier: BSD-2-Clause
/* Spins three calls deep, the middle one with a C++ name. The tests build it in several ways. */
#include <time.h>

#define NOT_INLINED __attribute__((noinline))

static volatile unsigned long turns;

static NOT_INLINED void innermost(void)
{
    for (int i = 0; i < 1000000; i++)
        turns++;
}

NOT_INLINED void middle(void) __asm__("_ZN5codec6decodeEPKci");

void middle(void)
{
    innermost();
    turns++;
}

static NOT_INLINED void outermost(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        middle();
    turns++;
}

int main(void)
{
    outermost();
    return turns == 0;
}
