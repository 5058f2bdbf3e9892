"""The armnnc command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from armnnc.cli import flags, parsing, summaries
from armnnc.cli.outcomes import Delivery, refuse_terminal, require_piped, run_command
from armnnc.cli.terminal import messages, results
from armnnc.errors import UsageError
from armnnc.files import STANDARD_STREAM
from armnnc.version import __version__

if TYPE_CHECKING:
    from armnnc.verification.options import VerifyOptions


def _examples(*lines: str) -> str:
    return "Examples:\n\n" + "\n\n".join(lines)


app = typer.Typer(
    help="Converts TfLite and ONNX models to Arm NN's .armnn format, and verifies the result.",
    epilog=_examples(
        "armnnc convert model.tflite",
        "armnnc convert model.onnx --shape 1,3,224,224 --report model.html",
        "cat model.onnx | armnnc convert - -o - | armnnc inspect - --json",
        "Exit codes: 0 done, 1 verification failed, 2 usage, 3 unsupported "
        "model, 4 unreadable input or unwritable output.",
    ),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        results().line(f"armnnc {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def _model_options(
    shape: flags.Shape, dim: flags.Dim, cut_input: flags.CutInput, cut_output: flags.CutOutput, signature: str | None
) -> dict[str, Any]:
    cuts = {"cut_inputs": cut_input or (), "cut_outputs": cut_output or ()}
    return {"shapes": parsing.parse_shapes(shape), "dims": parsing.parse_dims(dim), "signature": signature, **cuts}


def _verify_options(
    data: flags.Data, mean: str | None, std: str | None, ranges: flags.Range, **plain: Any
) -> "VerifyOptions":
    from armnnc.verification.options import VerifyOptions

    numbers = {"mean": parsing.parse_numbers(mean), "std": parsing.parse_numbers(std)}
    return VerifyOptions(data=data or (), ranges=parsing.parse_ranges(ranges), **numbers, **plain)  # type: ignore[arg-type]


def _default_destination(model: str) -> str:
    return model if model == STANDARD_STREAM else str(Path(model).parent / f"{Path(model).stem}.armnn")


@app.command(
    epilog=_examples(
        "armnnc convert model.tflite -o model.armnn",
        "armnnc convert bert.onnx --dim batch=1 --dim sequence=128 --backend GpuAcc",
        "armnnc convert *.tflite *.onnx --out-dir converted --jobs 4 --report all.xml",
    )
)
def convert(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="TfLite or ONNX files; - is standard input.")],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="The file to write; - is standard output. By default, the model's path with .armnn.",
        ),
    ] = None,
    shape: flags.Shape = None,
    no_verify: Annotated[bool, Option("--no-verify", help="Skip the comparison with the source.")] = False,
    out_dir: Annotated[
        str | None, Option("--out-dir", metavar="DIR", help="The folder for the files.", rich_help_panel="Batches")
    ] = None,
    jobs: Annotated[
        int, Option("--jobs", "-j", min=1, metavar="N", help="How many to convert at once.", rich_help_panel="Batches")
    ] = 1,
    dim: flags.Dim = None,
    cut_input: flags.CutInput = None,
    cut_output: flags.CutOutput = None,
    signature: flags.Signature = None,
    expose_state: flags.ExposeState = False,
    target: flags.Target = "23.08",
    backend: flags.Backend = None,
    fp16: flags.Fp16 = False,
    data: flags.Data = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    samples: flags.Samples = 2,
    seed: flags.Seed = 0,
    ranges: flags.Range = None,
    atol: flags.Atol = None,
    rtol: flags.Rtol = None,
    steps: flags.Steps = None,
    runner: flags.Runner = None,
    strict: flags.Strict = False,
    keep: flags.Keep = False,
    report: flags.Reports = None,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    verbose: flags.Verbose = False,
) -> None:
    """Convert models to .armnn files, and verify them."""
    from armnnc.api.conversion import convert_file
    from armnnc.api.options import Options

    if shape and any(model.strip("[](),").isdecimal() and not Path(model).exists() for model in models):
        raise UsageError("a shape must be one word: write --shape 1,150,40,1, or put it in quotes")
    delivery = Delivery(report or (), as_json, quiet, verbose)
    options = Options(
        **_model_options(shape, dim, cut_input, cut_output, signature),
        expose_state=expose_state,
        target=target,
        backend=backend,
        fp16=fp16,
        verify=not no_verify,
        strict=strict,
        keep=keep,
        verification=_verify_options(
            data, mean, std, ranges, samples=samples, seed=seed, atol=atol, rtol=rtol, steps=steps, runner=runner
        ),
        provenance=delivery.has_documents,
    )
    if len(models) > 1 or out_dir is not None:
        from armnnc.cli.batch import convert_all

        if output is not None:
            raise UsageError("-o names the file of a single model; for several, use --out-dir")
        delivery.check(*models)
        with messages().progress(not quiet) as progress:
            reports = convert_all(models, out_dir, options, jobs, progress)
        delivery.write(reports)
        summaries.show_batch(messages(), reports, delivery.verbosity)
        sys.exit(max(each.exit_code for each in reports))
    destination = _default_destination(models[0]) if output is None else output
    if as_json and destination == STANDARD_STREAM:
        raise UsageError("--json and -o - both need standard output; use --report FILE.json")
    refuse_terminal(destination)
    require_piped(*models, *(data or ()))
    delivery.check(*models, destination)
    delivery.run(lambda progress: convert_file(models[0], destination, options, progress))


@app.command(epilog=_examples("armnnc verify model.tflite model.armnn --data photos/ --mean 127.5 --std 127.5"))
def verify(
    model: Annotated[str, Argument(metavar="MODEL", help="The TfLite or ONNX source.")],
    file: Annotated[
        str, Argument(metavar="FILE.armnn", help="The converted file, from armnnc or from Arm's converter.")
    ],
    backend: Annotated[
        str | None, Option("--backend", metavar="NAME", help="The back end for --runner.", rich_help_panel="Judging")
    ] = None,
    data: flags.Data = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    samples: flags.Samples = 2,
    seed: flags.Seed = 0,
    ranges: flags.Range = None,
    atol: flags.Atol = None,
    rtol: flags.Rtol = None,
    steps: flags.Steps = None,
    runner: flags.Runner = None,
    report: flags.Reports = None,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    verbose: flags.Verbose = False,
) -> None:
    """Compare a .armnn file with its source, layer by layer."""
    from armnnc.api.conversion import verify_file
    from armnnc.api.options import Options

    if backend not in (None, "CpuRef") and runner is None:
        raise UsageError("--backend needs --runner, since the reference pass computes as CpuRef does")
    delivery = Delivery(report or (), as_json, quiet, verbose)
    verification = _verify_options(
        data, mean, std, ranges, samples=samples, seed=seed, atol=atol, rtol=rtol, steps=steps, runner=runner
    )
    options = Options(backend=backend, verification=verification, provenance=delivery.has_documents)
    require_piped(model, file, *(data or ()))
    delivery.check(model, file)
    delivery.run(lambda progress: verify_file(model, file, options, progress))


@app.command(epilog=_examples("armnnc check model.onnx --backend GpuAcc"))
def check(
    model: Annotated[str, Argument(metavar="MODEL_OR_FILE", help="A TfLite, ONNX or .armnn file.")],
    shape: flags.Shape = None,
    dim: flags.Dim = None,
    cut_input: flags.CutInput = None,
    cut_output: flags.CutOutput = None,
    signature: flags.Signature = None,
    expose_state: flags.ExposeState = False,
    target: flags.Target = "23.08",
    backend: flags.Backend = None,
    fp16: flags.Fp16 = False,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    verbose: flags.Verbose = False,
) -> None:
    """List what blocks a conversion, and the layers that CpuAcc or GpuAcc would decline. Writes nothing."""
    from armnnc.api.conversion import check_file
    from armnnc.api.options import Options

    delivery = Delivery((), as_json, quiet, verbose)
    delivery.check()
    require_piped(model)
    chosen = _model_options(shape, dim, cut_input, cut_output, signature)
    report = check_file(
        model,
        Options(**chosen, expose_state=expose_state, target=target, backend=backend, fp16=fp16, provenance=as_json),
    )
    if as_json:
        delivery.write(report)
    else:
        summaries.show_check(results(), report, delivery.verbosity)
    sys.exit(report.exit_code)


@app.command(epilog=_examples("armnnc inspect model.armnn --json | jq .operator_counts"))
def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A TfLite, ONNX or .armnn file.")],
    shape: flags.Shape = None,
    dim: flags.Dim = None,
    signature: flags.Signature = None,
    as_json: flags.Json = False,
) -> None:
    """Show a model's bindings, layers, weights and cost."""
    from armnnc.api.inspection import inspect_file
    from armnnc.parsers.driver import ParseOptions
    from armnnc.reports.report import to_json

    require_piped(file)
    found = inspect_file(file, ParseOptions(parsing.parse_shapes(shape), parsing.parse_dims(dim)), signature)
    if as_json:
        results().write(to_json(found))
    else:
        summaries.show_inspection(results(), found)


@app.command(epilog=_examples("armnnc run model.armnn --data inputs.npz -o outputs.npz"))
def run(
    file: Annotated[str, Argument(metavar="FILE.armnn", help="The file to run.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT.npz", help="Where the outputs go; - is standard output.")
    ],
    data: Annotated[
        list[str] | None,
        Option("--data", metavar="PATH", help="Inputs: .npz, .npy, ONNX .pb, an image, or a folder of them."),
    ] = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    quiet: flags.Quiet = False,
) -> None:
    """Run a .armnn file in the CPU reference pass."""
    from armnnc.api.networks import run_file

    refuse_terminal(output)
    require_piped(file, *(data or ()))
    outputs = run_file(file, data or (), output, parsing.parse_numbers(mean), parsing.parse_numbers(std))
    if not quiet:
        messages().table(
            ("output", "type", "shape"), ((name, array.dtype, list(array.shape)) for name, array in outputs.items())
        )


@app.command()
def ops(
    source_format: Annotated[str | None, Argument(metavar="[tflite|onnx]", help="Only this format's.")] = None,
    as_json: flags.Json = False,
) -> None:
    """List the supported operators and their limits."""
    from armnnc.parsers.formats import operator_tables
    from armnnc.reports.report import to_json

    tables = {name: table for name, table in operator_tables().items() if source_format in (None, name)}
    if not tables:
        raise UsageError(f"the format must be tflite or onnx, not {source_format!r}")
    if as_json:
        results().write(to_json(tables))
    else:
        results().table(
            ("format", "operator", "limits"), ((name, *row) for name, table in tables.items() for row in table.items())
        )


def main() -> None:
    run_command(lambda: app(prog_name="armnnc"))
