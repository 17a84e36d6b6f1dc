"""The program around a kernel, which checks and times it, and the data that it reads."""
