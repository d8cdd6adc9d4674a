#error "the stock Translator must not be compiled"
