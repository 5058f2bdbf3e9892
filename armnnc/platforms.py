"""The Arm NN releases and back ends that a file can be made for."""

OLDEST_RELEASE = "20.08"
DEFAULT_RELEASE = "23.08"
RELEASES = (OLDEST_RELEASE, DEFAULT_RELEASE, "24.05")

ACCELERATED = ("CpuAcc", "GpuAcc")
EVERY_BACKEND = ("CpuRef", *ACCELERATED)
