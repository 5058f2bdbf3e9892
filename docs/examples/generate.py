"""Continues a text with a language model. It needs `tokenizers` 1.0 or later, and the model's tokenizer.json.

    armnnc convert model.onnx -o decoder.armnn --kv-cache --dim sequence_length=1 --dim past_sequence_length=256
    python generate.py decoder.armnn tokenizer.json "Once upon a time"

For a long prompt, convert the model again with more tokens for each run, and give that file as --reader:

    armnnc convert model.onnx -o reader.armnn --kv-cache --dim sequence_length=32 --dim past_sequence_length=256
"""

import argparse

import numpy as np
from tokenizers import Tokenizer

import armnnc

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("file")
parser.add_argument("tokenizer")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
parser.add_argument("--reader", help="a file that reads many tokens in one run")
parser.add_argument("--backend", default="CpuAcc")
parser.add_argument("--runner", default="auto", help="such as 'ssh pi@board ./armnn-run'")
given = parser.parse_args()

tokenizer = Tokenizer.from_file(given.tokenizer).compile()
text = tokenizer.decode_stream()
endings = {token for token, added in tokenizer.added_tokens.items() if added.special}
prompt = tokenizer.encode(given.prompt).ids
if not prompt:
    parser.error("the prompt is empty")


def show(token):
    print(text.step(token) or "", end="", flush=True)


def read_quickly():
    """The caches after as many whole runs as leave the prompt's last token unread."""
    with armnnc.Session(given.reader, backend=given.backend, runner=given.runner) as reader:
        length = reader.inputs[0].shape[-1]
        for start in range(0, len(prompt) - length, length):
            reader.run({"input_ids": prompt[start : start + length]})
        return reader.get_state()


# The reader ends before the decoder starts, so that only one of them holds the weights at a time.
state = read_quickly() if given.reader else None
with armnnc.Session(given.file, backend=given.backend, runner=given.runner) as session:
    if state:
        session.set_state(state)
    for token in prompt:
        show(token)
    for token in prompt[session.position : -1]:
        session.run({"input_ids": token})
    token = prompt[-1]
    for _ in range(min(given.tokens, session.capacity - session.position)):
        token = int(np.argmax(session.run({"input_ids": token})["logits"]))
        if token in endings:
            break
        show(token)
print()
