// As in what nvcc hands to the host's compiler, the first code is not the input file's own. That
// makes its file number 1 in the line table.
#line 40 "users/solve.cu"
extern "C" [[gnu::visibility("default")]] int in_first_file() { return 1; }
#line 70 "first_file.cc"
extern "C" [[gnu::visibility("default")]] int in_input_file() { return 2; }
