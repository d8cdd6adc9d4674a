#error "the stock search must not be compiled"
