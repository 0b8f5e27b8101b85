"""The CPU back end: kernels generated through LLVM, and the driver that runs them."""
