#include <iostream>

#include "command/command.h"

int main(int argc, char** argv) { return kbest::command::Run(argc, argv, std::cout, std::cerr); }
