"""What each heuristic of --int8 earns: it is turned off, and the file is measured on samples that it has not seen.

The folder is as for `benchmarks.int8`. A figure is the change in decibels of the outputs' worst part, less the change
in cost at the search's own price of a decibel. So it is below 0 where the heuristic helps. The search is left at the
best bargain, since its stopping would hide small effects.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import armnnc
from armnnc.accuracy.floor import Floor
from armnnc.api.conversion import convert_file
from armnnc.builder.draft import Draft
from armnnc.options.conversion import Options
from armnnc.progress import no_progress
from armnnc.quantizer.meter import Meter
from armnnc.quantizer.recipe import Recipe
from armnnc.streams.feed import Feed

RECIPE = Recipe(most_trials=0, usual_float_products=0.75)
SAMPLES = 45
OFF = {
    "own samples for the search": {"fewest_left": 10**9},
    "growth with few samples": {"growth": 0},
    "growth with the peaks' spread": {"more_samples": 1, "more_samples_if_small": 1},
    "more growth for small tensors": {"more_samples_if_small": RECIPE.more_samples},
    "clipping": {"clips": False},
    "following functions": {"most_followed": 0},
    "equalisation": {"equalizing": 0},
    "ranges for channels": {"ranges_for_channels": False},
    "quiet channels": {"quiet_channels": 0},
    "silenced channels": {"silenced_share": 0},
    "small tensors have no say": {"small_share": 0},
    "scales as depthwise layers": {"scales_as_depthwise": False},
    "scales for rows": {"scales_rows": False},
    "smoothing": {"most_smoothing": 1},
    "bias correction": {"corrects_bias": False},
    "stretched short kernels": {"short_kernel": 0},
    "cancelling errors": {"correlation": 0},
    "room for logits": {"room_for_logits": 0},
}


def measure(source: Path, recipe: Recipe, meter: Meter, file: Path) -> tuple[float, float]:
    """The decibels and the cost."""
    data = armnnc.VerifyOptions(data=source.with_suffix(".calibration.npz"))
    saved = convert_file(source, file, Options(int8=True, verify=False, verification=data), recipe=recipe).savings
    ratios = (each.snr_db for each in meter.account(armnnc.load(file)).outputs(Floor()))
    return min(each for each in ratios if each is not None), saved.instructions + recipe.weight_of_size * saved.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", default=list(OFF), choices=OFF, metavar="HEURISTIC")
    given = parser.parse_args()
    for source in given.models:
        with tempfile.TemporaryDirectory() as folder:
            armnnc.convert(source, plain := Path(folder, "float.armnn"), verify=False)
            network, file = armnnc.load(plain), Path(folder, "int8.armnn")
            tests = Feed.of(network, armnnc.VerifyOptions(data=source.with_suffix(".test.npz"))).at_most(SAMPLES)
            meter = Meter(Draft(network=network), tests, no_progress, "data")
            ratio, cost = measure(source, RECIPE, meter, file)
            print(f"{source.stem:20}{'with all':32}{ratio:6.1f} dB at a cost of {cost:.2f}", flush=True)
            for name in given.only:
                other, its_cost = measure(source, replace(RECIPE, **OFF[name]), meter, file)
                worth = other - ratio - (its_cost - cost) / RECIPE.price_of_a_decibel
                print(
                    f"{source.stem:20}{name:32}{worth:+6.1f} ({other - ratio:+.1f} dB, {its_cost - cost:+.3f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
