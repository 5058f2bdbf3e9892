"""The CPU reference pass: computes what Arm NN's CpuRef computes, faults included, and rejects what it rejects."""
