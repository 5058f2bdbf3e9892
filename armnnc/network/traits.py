"""What a layer is like. Passes, back-end rules and verification ask this, and keep no lists of layers."""

from enum import Flag, auto


class Trait(Flag):
    NONE = 0
    # One input, and each output element is a function of the input element in its place.
    UNARY = auto()
    # Two inputs that broadcast, and each output element is a function of one element of each.
    BINARY = auto()
    # Makes no new numbers: it only puts elements of its inputs, or padding, in other places.
    PLACES = auto()
    # Copies elements of its first input, so it is exact and keeps their quantisation.
    MOVES_DATA = auto()
    # Each output element is an element of its one input, or padding. The accelerated forms do not requantise.
    SELECTS = auto()
    # Inputs 1 and 2 are weights and a bias, with an entry for each output channel.
    WEIGHTED = auto()
    # Sums products.
    MULTIPLIES = auto()
    # An output element depends on a whole axis, so one infinite mask value does not pass through it.
    REDUCES = auto()
    # Only the order of its operands matters.
    COMPARES = auto()
    # The smallest change of an input can change the output by a whole unit.
    DISCONTINUOUS = auto()
    # Finite inputs can give NaN or an infinity.
    PARTIAL = auto()
    # The output need not have the first input's type.
    CHANGES_TYPE = auto()
    # Computing it in float16 loses no more than storing its result in float16 does.
    FLOAT16_SAFE = auto()


ARRANGES = Trait.PLACES | Trait.FLOAT16_SAFE
COPIES = ARRANGES | Trait.MOVES_DATA
WEIGHTED_SUM = Trait.WEIGHTED | Trait.MULTIPLIES | Trait.REDUCES | Trait.FLOAT16_SAFE
