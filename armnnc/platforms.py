"""The Arm NN releases and back ends that a file can be made for."""

OLDEST_RELEASE = "20.08"
DEFAULT_RELEASE = "23.08"
RELEASES = (OLDEST_RELEASE, DEFAULT_RELEASE, "24.05")
# The major and minor version of libarmnn, in the releases that have been run.
LIBRARY_VERSIONS = {OLDEST_RELEASE: (22, 0), DEFAULT_RELEASE: (33, 0)}

ACCELERATED = ("CpuAcc", "GpuAcc")
EVERY_BACKEND = ("CpuRef", *ACCELERATED)
