"""Development tools: model makers for the samples, tests and benchmarks, and the real Arm NN."""
