"""Sequences of tokens for a decoder, which fills its own caches as it reads them."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import PathLike, reading
from armnnc.network import Binding, Network
from armnnc.network.contract import Mask, Primed
from armnnc.network.tensor import Array
from armnnc.options.verification import DataOptions
from armnnc.reference.evaluator import DraftEvaluator
from armnnc.samples.arrays import ArraySamples, Sample, Samples, as_stored
from armnnc.samples.folders import data_files
from armnnc.streams.graphs import is_primer_of
from armnnc.streams.stream import Stream


def _arrays(path: PathLike) -> dict[str, Array]:
    try:
        with reading(path):
            loaded = np.load(path)
            return {Path(path).stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, BadZipFile) as error:
        raise InvalidModelError(f"{path} is not a readable .npz or .npy file of numbers") from error


class TokenSequences(Samples):
    """Each sample has a whole sequence for the input of tokens. One that the cache cannot hold is cut into pieces."""

    def __init__(
        self, stream: Stream, tokens: Binding, files: Mapping[PathLike, Mapping[str, Array]], primer: Network | None
    ) -> None:
        assert stream.decoding
        self._primer = primer
        self._primed = stream.contract.roles(Primed) if primer else {}
        self._stream, self._tokens, self._decoding = stream, tokens, stream.decoding
        self._sequences = [each for path, arrays in files.items() for each in self._read(path, arrays)]
        if not self._sequences:
            raise UsageError(f"no sequence in the data has the {stream.tokens_per_run} tokens that one run reads")

    def _read(self, path: PathLike, arrays: Mapping[str, Array]) -> Iterator[Sample]:
        name, step = self._tokens.name, self._stream.tokens_per_run
        given = next(iter(arrays.values())) if len(arrays) == 1 else arrays.get(name)
        if given is None or given.dtype.kind not in "iu" or given.ndim not in (1, 2):
            raise UsageError(f"{path}: input {name!r} needs integer token ids, with a sequence in each row")
        rows = np.atleast_2d(given)
        # A tokenizer's mask marks the padding.
        masks = [each.name for each in self._stream.supplied if each.name in self._stream.contract.roles(Mask)]
        mask_name = next((each for each in (*masks, "attention_mask") if each in arrays), "")
        mask = arrays.get(mask_name, np.ones_like(rows))
        if mask.size != rows.size:
            raise UsageError(f"{path}: {mask_name!r} must have the shape of {name!r}")
        others = [each for each in self._stream.inputs if each.name != name and each.name not in self._primed]
        readers = [
            (others, self._stream.contract),
            *([(self._primer.inputs, self._primer.contract)] if self._primer else []),
        ]
        contexts = [
            ArraySamples(inputs, {each.name: arrays[each.name] for each in inputs if each.name in arrays}, contract)
            for inputs, contract in readers
            if inputs
        ]
        if any(len(context) != len(rows) for context in contexts):
            raise UsageError(f"{path}: the inputs hold different numbers of samples")
        longest = self._decoding.capacity // step * step
        for index, (row, is_token) in enumerate(zip(rows, mask.reshape(rows.shape) != 0)):
            tokens = row[is_token][: is_token.sum() // step * step]
            for start in range(0, len(tokens), longest):
                yield {name: tokens[start : start + longest], **ChainMap(*(context[index] for context in contexts))}

    def __len__(self) -> int:
        return len(self._sequences)

    def _make(self, index: int) -> Sample:
        return self._sequences[index]

    def runs(self, sequence: Sample) -> Iterator[Sample]:
        """The inputs of each run, but for the caches."""
        name, step = self._tokens.name, self._stream.tokens_per_run
        given = {each.name: sequence[each.name] for each in self._stream.inputs if each.name not in self._primed}
        if self._primer:
            made = DraftEvaluator(self._primer).outputs_from(
                {each.value: sequence[each.name] for each in self._primer.inputs}
            )
            outputs = dict(zip((each.name for each in self._primer.outputs), made))
            given |= {each: outputs[role.output] for each, role in self._primed.items()}
        for position in range(0, len(sequence[name]), step):
            tokens = np.broadcast_to(sequence[name][position : position + step], self._tokens.info.shape)
            yield given | {name: as_stored(self._tokens, tokens)} | self._stream.supplied_at(position)


def token_sequences(network: Network, options: DataOptions) -> TokenSequences | None:
    """If the network is a decoder, and the data has its tokens but not its caches."""
    if not (options.data and network.contract.decoding):
        return None
    stream = Stream(network)
    tokens = next((each for each in stream.inputs if each.value.data_type.is_wide_integer), None)
    paths = [file for path in options.data for file in data_files(path)]
    if not (stream.decoding and tokens and paths) or any(Path(each).suffix not in (".npy", ".npz") for each in paths):
        return None
    caches, files = {each.input.name for each in stream.carried}, {}
    for path in paths:
        files[path] = _arrays(path)
        if not caches.isdisjoint(files[path]) or len(files[path]) == len(network.inputs):
            return None
    primer = next((each for each in network.variants if is_primer_of(each.contract, network.contract)), None)
    return TokenSequences(stream, tokens, files, primer)
