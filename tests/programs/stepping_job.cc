// SPDX-License-Identifier: BSD-2-Clause
/* Functions for --step-function, each called its own number of times from the job's first moment.
 */
#include <dlfcn.h>
#include <unistd.h>

extern "C" void library_step(void);

#ifdef LIBRARY
void library_step(void)
{
    usleep(1000);
}
#else
namespace trainer
{
template <typename T> struct Engine {
    void step(int) const
    {
    }
    void step(const char *)
    {
    }
};
} // namespace trainer

struct OtherEngine {
    void step()
    {
    }
};

static void train_step(int)
{
}

/* With an argument, it loads that library and calls only its function, for a second. */
int main(int argc, char **argv)
{
    trainer::Engine<float> engine;

    if (argc > 1) {
        auto step = (void (*)())dlsym(dlopen(argv[1], RTLD_NOW), "library_step");

        for (int i = 0; i < 20; i++, usleep(50000))
            step();
        return 0;
    }
    for (int i = 0; i < 3; i++)
        train_step(i);
    for (int i = 0; i < 5; i++)
        engine.step(i);
    for (int i = 0; i < 7; i++)
        engine.step("");
    for (int i = 0; i < 11; i++)
        OtherEngine().step();
#ifdef LINKED
    for (int i = 0; i < 13; i++)
        library_step();
#endif
}
#endif
