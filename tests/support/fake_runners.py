"""Shell scripts that stand in for armnn-run, or in front of it."""


def script(folder, text):
    """It runs in that folder."""
    (path := folder / "a runner").write_text(f'#!/bin/sh\ncd "{folder}"\n{text}\n')
    path.chmod(0o755)
    return path


def greeting(library="33.0.0", counts="nanoseconds"):
    return f"echo 'armnn-run protocol 2 {library} native {counts} CpuRef'"


def answering(folder, *answers, **greeted):
    """Whatever it is asked, it gives these answers in turn. Each is a word and its parts, or else raw bytes."""
    with (folder / "answers").open("wb") as file:
        for answer in answers:
            if not isinstance(answer, bytes):
                word, *parts = answer
                answer = b" ".join([word, *(b"%d" % len(part) for part in parts)]) + b"\n" + b"".join(parts)
            file.write(answer)
    return script(folder, f"{greeting(**greeted)}\ncat answers\ncat >/dev/null")
