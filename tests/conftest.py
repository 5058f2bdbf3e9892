import os

# Tests run side by side, and their matrices are tiny.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
