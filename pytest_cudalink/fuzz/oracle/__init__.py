"""A model of nvlink, the host linker and the loader. It reads no file and starts no process.

It shares the names of stages and causes with the diagnosis, which it is there to test, and no more.
"""
