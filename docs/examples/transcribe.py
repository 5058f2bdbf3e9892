"""Takes speech to text with Whisper. It needs `tokenizers` 1.0 or later, and these files of Xenova/whisper-tiny:

    armnnc convert encoder_model.onnx -o encoder.armnn --cut-output last_hidden_state
    armnnc convert decoder_model_merged.onnx -o decoder.armnn --kv-cache --dim past_decoder_sequence_length=127 \
        --dim decoder_sequence_length=1 --shape encoder_hidden_states=1,1500,384
    python transcribe.py encoder.armnn decoder.armnn tokenizer.json speech.wav

It cuts a longer recording into pieces of half a minute, wherever those end.
"""

import argparse

import numpy as np
import soundfile
from tokenizers import Tokenizer

import armnnc

RATE, WINDOW, HOP = 16000, 400, 160


def mel_filters(bands):
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz."""
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    frequencies = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(frequencies, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners])


def features(sound, bands, frames):
    sound = np.pad(np.pad(sound, (0, frames * HOP - len(sound))), WINDOW // 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(sound, WINDOW)[::HOP][:frames]
    power = np.abs(np.fft.rfft(windows * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8) + 4) / 4


def words_heard(decoder, prompt, end):
    """Whisper's vocabulary has its words first, then the end of a text, and then its other marks."""
    unread = prompt
    while decoder.position + len(unread) <= decoder.capacity:
        logits = decoder.run({"input_ids": unread})["logits"]
        token = int(logits.reshape(-1, logits.shape[-1])[-1, : end + 1].argmax())
        if token == end:
            return
        yield token
        unread = [token]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("encoder", "decoder", "tokenizer", "recording"):
        parser.add_argument(name)
    parser.add_argument("--language", default="en")
    parser.add_argument("--backend", default="CpuAcc")
    parser.add_argument("--runner", default="auto", help="such as 'ssh pi@board ./armnn-run'")
    given = parser.parse_args()

    sound, rate = soundfile.read(given.recording, always_2d=True)
    if rate != RATE:
        parser.error(f"the recording has {rate} Hz; resample it, as `ffmpeg -i IN -ar {RATE} OUT.wav` does")
    tokenizer = Tokenizer.from_file(given.tokenizer).compile()
    ids = {added.content: token for token, added in tokenizer.added_tokens.items()}
    marks = ("endoftext", "startoftranscript", given.language, "transcribe", "notimestamps")
    end, *prompt = (ids.get(f"<|{mark}|>") for mark in marks)
    if None in prompt:
        parser.error(f"the tokenizer has no mark for the language {given.language!r}")

    device = {"backend": given.backend, "runner": given.runner}
    with armnnc.Session(given.encoder, **device) as encoder, armnnc.Session(given.decoder, **device) as decoder:
        _, bands, frames = encoder.inputs[0].shape
        for start in range(0, len(sound), frames * HOP):
            piece = features(sound[start : start + frames * HOP].mean(1), bands, frames)
            decoder.reset()
            decoder.hold({decoder.inputs[1].name: encoder.run({0: piece})["last_hidden_state"]})
            print(tokenizer.decode(list(words_heard(decoder, prompt, end))).strip())


if __name__ == "__main__":
    main()
