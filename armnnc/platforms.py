"""The Arm NN releases and back ends that a file can be made for."""

OLDEST_RELEASE = "20.08"
DEFAULT_RELEASE = "23.08"
RELEASES = (OLDEST_RELEASE, DEFAULT_RELEASE, "24.05")
# The major and minor version of libarmnn, in the releases that have been run.
LIBRARY_VERSIONS = {OLDEST_RELEASE: (22, 0), DEFAULT_RELEASE: (33, 0)}

ACCELERATED = ("CpuAcc", "GpuAcc")
EVERY_BACKEND = ("CpuRef", *ACCELERATED)


def backend_named(name: str) -> str:
    """In Arm NN's spelling, whatever the letter case. Any other name stays, since a board may have a vendor's."""
    return next((each for each in EVERY_BACKEND if each.lower() == str(name).lower()), name)
