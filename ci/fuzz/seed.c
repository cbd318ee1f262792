/* The least that looks like a dormant CPython. As a program, it dumps core. */
unsigned long _PyRuntime[128] = {0x7970677562656478, 0x030e00f0};
const unsigned long Py_Version = 0x030e00f0;
char banner[256];

const char *Py_GetVersion(void) { return banner; }

void _start(void) {
    _PyRuntime[2] = 1;
    __builtin_trap();
}
