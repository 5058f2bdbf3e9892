"""Exports trained networks: python -m benchmarks.trained_models FOLDER [PATTERN].

Six are for `benchmarks.int8`, and one with caches, in FOLDER/chat, for `benchmarks.jobs`. It needs the extra `bench`,
and downloads the weights from Hugging Face. The test inputs hold two scenes and a text that calibration does not see.
"""

import re
import sys
from fnmatch import fnmatch
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import skimage.data
import timm
import torch
import transformers
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_images

Inputs = dict[str, np.ndarray]
Export = tuple[Any, Inputs, Inputs]

CLASSIFIERS = {
    "mobilenetv3_small": "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "vit_tiny": "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
}
ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SIDE, ENCODER_TOKENS, DECODER_TOKENS = 224, 32, 24
MANUAL, LICENCE = " ".join(topics.values()), Path("/usr/share/common-licenses/GPL-3").read_text()


def scenes() -> list[Image.Image]:
    """Calibration sees all but the last two."""
    photos = [getattr(skimage.data, name)() for name in ("astronaut", "camera", "chelsea", "coffee", "rocket")]
    pictures = [Image.fromarray(each) for each in (*photos, *load_sample_images().images)]
    return [each.convert("RGB") for each in (*pictures, Image.open(get_sample_data("grace_hopper.jpg")))]


def square_crops(pictures: list[Image.Image], count: int) -> np.ndarray:
    """From 0 to 1, half of them mirrored."""
    rng, found = np.random.default_rng(count), []
    for index in range(count):
        picture = pictures[index % len(pictures)]
        side = rng.uniform(0.6, 1) * min(picture.size)
        left, top = rng.random(2) * np.subtract(picture.size, side)
        crop = np.asarray(picture.resize((SIDE, SIDE), box=(left, top, left + side, top + side)))
        found.append(crop[:, :: rng.choice([1, -1])] / 255)
    return np.array(found)


def classifier(name: str) -> Export:
    model, pictures = timm.create_model(name, pretrained=True), scenes()

    def inputs(crops: np.ndarray) -> Inputs:
        scaled = (crops - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
        return {"x": np.moveaxis(scaled, -1, 1).astype(np.float32)}

    return model, inputs(square_crops(pictures[:-2], 60)), inputs(square_crops(pictures, 96))


def texts() -> list[tuple[list[str], int]]:
    """The plain sentences of Python's manual and of the GPL, and how many of each to take."""
    found = []
    for text, count in ((MANUAL, 48), (LICENCE, 24)):
        sentences = set(re.split(r"(?<=\.) ", " ".join(text.split())))
        found.append((sorted(each for each in sentences if re.fullmatch(r"[A-Za-z ,.'-]{30,}", each)), count))
    return found


def tokenized(tokenizer: Any, sentences: list[str], count: int, length: int) -> Inputs:
    chosen = np.random.default_rng(0).permutation(sentences)[:count].tolist()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(chosen, padding="max_length", truncation=True, max_length=length, return_tensors="np"))


class Embedding(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(ENCODER, dtype=torch.float32, attn_implementation="eager")

    def forward(self, ids: Any, mask: Any) -> Any:
        return (self.model(ids, mask).last_hidden_state * mask.unsqueeze(-1)).sum(1)


class Logits(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        loader = transformers.AutoModelForCausalLM
        self.model = loader.from_pretrained(DECODER, dtype=torch.float32, attn_implementation="eager")
        self.causal = torch.full((1, 1, DECODER_TOKENS, DECODER_TOKENS), torch.finfo(torch.float32).min).triu(1)

    def forward(self, ids: Any) -> Any:
        return self.model(ids, attention_mask=self.causal, use_cache=False).logits


def encoder() -> Export:
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    both = (tokenized(tokenizer, sentences, count, ENCODER_TOKENS) for sentences, count in texts())
    calibration, test = ({name: each[name] for name in ("input_ids", "attention_mask")} for each in both)
    return Embedding(), calibration, test


def decoder() -> Export:
    tokenizer, both = transformers.AutoTokenizer.from_pretrained(DECODER), []
    for sentences, count in texts():
        long_ones = [each for each in sentences if len(tokenizer(each).input_ids) >= DECODER_TOKENS]
        both.append({"input_ids": tokenized(tokenizer, long_ones, count, DECODER_TOKENS)["input_ids"]})
    return Logits(), both[0], both[1]


class Step(Logits):
    def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
            cache.update(keys, values, layer)
        result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(each for layer in result.past_key_values.layers for each in (layer.keys, layer.values))


def export_with_caches(path: Path) -> None:
    """Under the names that Optimum gives. Its data are stretches of running text."""
    step, ids = Step().eval(), torch.arange(5)[None]
    layers = step.model(ids[:, :3]).past_key_values.layers
    past = {f"{at}.{part}": getattr(each, f"{part}s") for at, each in enumerate(layers) for part in ("key", "value")}
    new, old, both = "sequence_length", "past_sequence_length", "past_sequence_length + sequence_length"
    inputs = {"input_ids": {1: new}, "attention_mask": {1: both}, "position_ids": {1: new}}
    inputs |= {f"past_key_values.{name}": {2: old} for name in past}
    outputs = {"logits": {1: new}} | {f"present.{name}": {2: both} for name in past}
    example = ids[:, 3:], torch.ones_like(ids), ids[:, 3:], *past.values()
    names = {"input_names": list(inputs), "output_names": list(outputs), "dynamic_axes": inputs | outputs}
    path.parent.mkdir(exist_ok=True)
    torch.onnx.export(step, example, path, **names, dynamo=False, opset_version=17)
    tokenizer = transformers.AutoTokenizer.from_pretrained(DECODER)
    for role, text, rows, length in (("calibration", MANUAL, 24, 64), ("test", LICENCE, 1, 320)):
        tokens = np.array(tokenizer(" ".join(text[:200_000].split())).input_ids)
        starts = np.linspace(100, len(tokens) - length, rows).astype(int)
        np.savez(path.with_suffix(f".{role}.npz"), input_ids=[tokens[start : start + length] for start in starts])


def main(folder: Path, pattern: str = "*") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    others = {"minilm": encoder, "smollm2": decoder}
    for name in (name for name in (*CLASSIFIERS, *others) if fnmatch(name, pattern)):
        model, calibration, test = others[name]() if name in others else classifier(CLASSIFIERS[name])
        example = tuple(torch.tensor(array[:1]) for array in calibration.values())
        names = {"input_names": list(calibration), "output_names": ["y"]}
        with torch.no_grad():
            torch.onnx.export(model.eval(), example, folder / f"{name}.onnx", **names, dynamo=False, opset_version=17)
        for role, inputs in (("calibration", calibration), ("test", test)):
            np.savez(folder / f"{name}.{role}.npz", allow_pickle=False, **inputs)
    if fnmatch("chat", pattern):
        with torch.no_grad():
            export_with_caches(folder / "chat/smollm2.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:3])
