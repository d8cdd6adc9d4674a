#include "signals.h"

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace kbest::command {
namespace {

pthread_t takingThread;

// On the taking thread, the signal is raised again with its default action, which ends the process.
void PassOn(int number) {
    if (pthread_equal(pthread_self(), takingThread) != 0) std::signal(number, SIG_DFL);
    pthread_kill(takingThread, number);
}

}  // namespace

void TakeSignalsOnThisThread() {
    takingThread = pthread_self();
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU}) {
        // One that is ignored, as under nohup, stays ignored.
        struct sigaction before = {};
        if (sigaction(number, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
            std::signal(number, PassOn);
    }
}

}  // namespace kbest::command
