"""Sizes past which armnnc refuses, checked before anything is allocated."""

from armnnc.errors import TooLargeError

MAX_FILE_BYTES = 2**31 - 2
# Arm NN's loader visits no more FlatBuffer tables than this; a layer takes about eight.
MAX_TABLES = 1_000_000
MAX_LAYERS = 120_000
# Each is lowered, tried and verified on its own.
MAX_GRAPHS = 64
# Arm NN counts a tensor's bytes in 32 bits.
MAX_TENSOR_BYTES = 2**32 - 1
MAX_FOLDED_BYTES = 2**29
MAX_TOTAL_FOLDED_BYTES = 2**33
MAX_UNROLLED_STEPS = 4096
MAX_NODES_VISITED = 500_000
MAX_SUBGRAPH_DEPTH = 32
MAX_SOURCE_RANK = 16
# Sorting and suppression compare all pairs of their candidates. Past this, TopK takes layers for each result.
MAX_COMPARED_PAIRS = 2**26
MAX_TOP_K = 1024
# Up to here, float32 divides a position into coordinates without fail.
MAX_SELECTED_FROM = 2**21
MAX_SCATTER_PAIRS = 2**26
# A node's position goes through float32, and each level of a tree takes ten layers.
MAX_TREE_NODES = 2**23
MAX_TREE_DEPTH = 512


def check_folded_size(num_bytes: int) -> None:
    if num_bytes > MAX_FOLDED_BYTES:
        raise TooLargeError(
            f"needs a constant of {num_bytes:,} bytes; the limit for a computed constant is {MAX_FOLDED_BYTES:,}"
        )


def check_unrolled_steps(steps: int) -> None:
    if steps > MAX_UNROLLED_STEPS:
        raise TooLargeError(f"needs {steps:,} or more unrolled steps; the limit is {MAX_UNROLLED_STEPS:,}")


def check_node_count(count: int) -> None:
    if count > MAX_NODES_VISITED:
        raise TooLargeError(f"the model has more than {MAX_NODES_VISITED:,} nodes once unrolled")
