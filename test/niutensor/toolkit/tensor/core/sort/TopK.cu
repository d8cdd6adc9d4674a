#error "the stock TopK.cu must be dropped from the build"
