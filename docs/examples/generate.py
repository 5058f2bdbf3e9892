"""Continues a text with a language model. It needs `tokenizers` 1.0 or later, and the model's tokenizer.json.

armnnc convert model.onnx -o decoder.armnn --kv-cache --dim sequence_length=1,32 --dim past_sequence_length=255
python generate.py decoder.armnn tokenizer.json "Once upon a time"
"""

import argparse

from tokenizers import Tokenizer

import armnnc

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("file")
parser.add_argument("tokenizer")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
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


with armnnc.Session(given.file, backend=given.backend, runner=given.runner) as session:
    for token in prompt:
        show(token)
    unread = prompt
    for _ in range(min(given.tokens, session.capacity - len(prompt) + 1)):
        token = int(session.run({"input_ids": unread})["logits"][0, -1].argmax())
        if token in endings:
            break
        show(token)
        unread = [token]
print()
