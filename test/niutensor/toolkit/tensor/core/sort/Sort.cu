#error "the stock Sort.cu must be dropped from the build"
