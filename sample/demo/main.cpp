#include <kbest/devices.h>

#include <exception>
#include <iostream>

#include "demo/next_words.h"

int main(int argc, char** argv) {
    using namespace kbest;
    if (argc != 2 || argv[1][0] == '-') {
        std::cerr << "Usage: kbest_demo FOLDER, a recording such as sample/demo/t5-small\n";
        return 2;
    }
    try {
        demo::ShowNextWords(demo::ReadRecording(argv[1]), GDevs.GetGPUCount() > 0 ? 0 : -1, std::cout);
    } catch (const std::exception& error) {
        std::cerr << "kbest_demo: " << error.what() << '\n';
        return 1;
    }
}
