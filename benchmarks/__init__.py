"""Speed and memory, against Arm's converter and CpuRef. Run `make bench`."""
