/* `spin_pause` tells the CPU that this thread is waiting for another. */
#ifndef FASTRL_PAUSE_H
#define FASTRL_PAUSE_H

#include "cpu.h"

FASTRL_INLINE void spin_pause(void) {
#if defined(FASTRL_X86)
    __builtin_ia32_pause();
#elif defined(FASTRL_ARM)
    __asm__ volatile("yield");
#endif
}

#endif
