"""The numbers and switches of the quantiser. `python -m benchmarks.recipe` turns each heuristic off in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from armnnc.accuracy.floor import Floor

if TYPE_CHECKING:
    from armnnc.quantizer.calibration import Calibration
    from armnnc.quantizer.plan import Choice


@dataclass(frozen=True, kw_only=True)
class Recipe:
    # The samples.

    fewest_samples: int = 20
    # The search has this share of them to itself, within these limits, if so many are left for the ranges.
    searching_share: float = 0.2
    searching_samples: tuple[int, int] = (8, 32)
    fewest_left: int = 16
    # Each rounding's effect on the outputs is measured on up to so many of the search's.
    weighing_samples: int = 16
    # A large network gets only as many as there is time for, in the units of `effort`: for each of calibration's two
    # passes, and for one trial. A run of a stream or a decoder shows less than a picture does, so it counts for less.
    ranging_effort: float = 3e10
    fewest_for_ranges: int = 48
    trial_effort: float = 5e9
    runs_for_a_sample: int = 4

    # Which layers may be in 8 bits.

    # Weights that more layers share belong to an unrolled recurrence, whose errors would add up step by step.
    most_sharing: int = 8
    smallest_table: int = 1 << 14
    # With fewer, as an image has, a Mul or a depthwise layer is slow, and there is little to gain.
    fewest_channels: int = 8
    scales_as_depthwise: bool = True
    # Up to this --min-snr, GELU is approximated by tanh. That alone leaves a transformer about 55 dB.
    most_db_for_rough_gelu: float = 40

    # Ranges.

    # Other samples reach further than those seen: by this share after one sample, and by less after many.
    growth: float = 0.6
    # A range is to hold for this many times as many samples. Among many rows a peak is a single outlier, but in a small
    # tensor it may be the very sign of a class that was not seen.
    more_samples: float = 10
    more_samples_if_small: float = 1000
    many_rows: int = 256
    fewest_for_a_tail: int = 32
    # Whether a range may clip, for finer steps.
    clips: bool = True
    # Its error is taken after up to so many elementwise layers. One is flat where it changes by less than this share
    # of what it does between -1 and 1.
    most_followed: int = 24
    flat: float = 0.002
    # The logits of a detector's scores get at least this range, whatever calibration saw.
    room_for_logits: float = 6.3

    # Factors for channels.

    # An equalised channel gets this power of the factor that would fill the range. The rest is headroom, and spares
    # the next weights.
    equalizing: float = 0.75
    most_octaves: int = 6
    ranges_for_channels: bool = True
    # A channel that was quieter than most is likeliest to speak up: it may reach this far towards the typical one.
    quiet_channels: float = 0.5
    # After a ReLU, a channel is taken to reach at least this share of its span before.
    silenced_share: float = 0.2
    # A tensor this much smaller than its group's largest, such as a pooled one, has no say: it is cheap in float.
    small_share: float = 1 / 16

    # Scales for rows.

    scales_rows: bool = True
    # SmoothQuant's alpha. Weights have a scale for each channel and no outliers, so they bear more than half.
    migration: float = 0.7
    most_smoothing: float = 1e4
    # One output channel may reach this many times as far as calibration saw, and all together this many.
    row_headroom: float = 2
    row_headroom_of_all: float = 1.25
    # A layer with so many inputs and outputs may be rotated. Its input's main directions are found from so many rows.
    narrowest_rotated: int = 128
    rows_for_directions: int = 256

    # Weights.

    corrects_bias: bool = True
    # In a kernel that is no longer, a slightly coarser scale often happens to fit the weights much better.
    short_kernel: int = 64
    # Neighbouring pixels are alike, and so are an image's colours. So it is mostly the sum of the errors that counts.
    correlation: float = 0.8

    # The search. A cost is the share of the float file's instructions, and this many times the share of its size.

    weight_of_size: float = 0.25
    # Accuracy beyond the aim is bought while a decibel costs less than this...
    price_of_a_decibel: float = 0.02
    # ...and no more than this share of the multiply-accumulates is in float.
    usual_float_products: float = 0.095
    # Instructions leave out the traffic to memory, and a GPU's gain. So where they are about even, 8 bits win.
    least_price_of_float: float = 0.05
    # Of running a choice, to see whether it reaches the aim. With none, the best bargain is taken.
    most_trials: int = 8
    most_bisections: int = 3
    harmless_excess_db: float = 1
    # The aim is measured on few samples. A choice may miss it by so much, if one that does not costs this much more.
    harmless_miss_db: float = 0.5
    dear_step: float = 0.1

    # What it aims for, unless --min-snr says. Layers return to float only while this share of the gain is left.

    aim: Floor = Floor(snr_db=20, share=0.9, overlap=0.75, shown_db=-inf)  # noqa: RUF009 (immutable)
    least_gain_kept: float = 0.25
    # The share of rows in which the runner-up may overtake the best score, unless that takes more decibels than these.
    overtaken: float = 0.06
    # A text goes on as well after a near tie, and often has one.
    overtaken_tokens: float = 0.08
    most_db_for_margins: float = 30
    # Float16's rounding hardly depends on the sample.
    float16_samples: int = 4
    # How large its tensors get is measured on so many, or on more if there is time.
    fewest_for_peaks: int = 12
    peaks_effort: float = 1e9
    # Takes the place of the search.
    choose: "Callable[[Calibration], Choice] | None" = None
