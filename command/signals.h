// How the command ends when it is interrupted.
#pragma once

namespace kbest::command {

// Makes the signals that end a program take effect on the calling thread alone. WriteNpy holds back that
// thread's signals while it replaces files, which is no use if a thread of OpenMP or CUDA takes them instead.
void TakeSignalsOnThisThread();

}  // namespace kbest::command
