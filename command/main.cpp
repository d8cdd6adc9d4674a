#include "command.h"

int main(int argc, char** argv) { return kbest::command::Main(argc, argv); }
