/* The true profile of the main thread, taken from inside the target by a timer signal.
 *
 * The timer is set from the thread's own core, so it interrupts the thread where it really is. When the last sample is
 * taken, the stacks go to standard output: a line each, with the leaf first, and then an empty line.
 */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define MAX_DEPTH 200
#define MEAN_INTERVAL_NS 100000

static PyThreadState *thread;
static timer_t timer;
static int samples_left;
static char text[1 << 25];
static size_t length;
static sigjmp_buf on_fault;

static void append(PyCodeObject *code) {
    size_t size = PyUnicode_GET_LENGTH(code->co_name);
    if (size < 200 && length + size + 3 < sizeof text) {
        memcpy(text + length, PyUnicode_DATA(code->co_name), size);
        length += size;
        text[length++] = ';';
    }
}

static void append_stack(void) {
#if PY_MINOR_VERSION <= 10
    for (PyFrameObject *frame = thread->frame; frame; frame = frame->f_back) append(frame->f_code);
#else
#if PY_MINOR_VERSION <= 12
    _PyInterpreterFrame *frame = thread->cframe->current_frame;
#else
    _PyInterpreterFrame *frame = thread->current_frame;
#endif
    for (int depth = 0; frame && depth < MAX_DEPTH; depth++, frame = frame->previous) {
        if (_PyFrame_IsIncomplete(frame)) continue;
#if PY_MINOR_VERSION <= 12
        append(frame->f_code);
#else
        append(_PyFrame_GetCode(frame));
#endif
    }
#endif
}

static void set_timer(void) {
    struct itimerspec once = {.it_value.tv_nsec = MEAN_INTERVAL_NS / 2 + random() % MEAN_INTERVAL_NS};
    timer_settime(timer, 0, &once, NULL);
}

/* A frame that is being linked in can lead anywhere. Such a sample is left out. */
static void abandon_sample(int number) { siglongjmp(on_fault, 1); }

static void take_sample(int number) {
    size_t start = length;
    if (sigsetjmp(on_fault, 1) == 0) {
        append_stack();
        if (length > start) text[length++] = '\n';
    } else {
        length = start;
    }
    if (--samples_left > 0) {
        set_timer();
        return;
    }
    text[length++] = '\n';
    for (size_t written = 0; written < length;) written += write(1, text + written, length - written);
}

void start(int samples) {
    thread = PyThreadState_Get();
    samples_left = samples;
    signal(SIGSEGV, abandon_sample);
    signal(SIGPROF, take_sample);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    set_timer();
}
