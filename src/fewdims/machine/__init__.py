"""What the machine offers: its arrays and devices, threads, memory and compiled kernels."""
