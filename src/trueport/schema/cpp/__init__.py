"""Reading C++ without a compiler: tokens, macros, brackets, and then registrations."""
