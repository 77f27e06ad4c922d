# CTest reads this, and every test inherits it.
set(ENV{CINN_VERIFY} 1)
