"""An output over the samples, in the terms of its user: classes, next tokens, or the directions of embeddings."""

import numpy as np

from armnnc.network import Network, Value
from armnnc.network.answers import Answer, answer_in, have_winners, row_length
from armnnc.verification.judges.figures import Gap


class Answers:
    """It keeps two numbers for each row."""

    def __init__(self, network: Network, name: str, value: Value) -> None:
        self.kind, self.length = answer_in(network, name, value), row_length(value)
        # Where each row is highest: in the file, and in the source.
        self.picked: list[int] = []
        self.wanted: list[int] = []
        self._cosines: list[float] = []
        self._has_winners = False

    def add(self, gap: Gap) -> None:
        if self.kind is None:
            return
        # An infinity becomes the largest float32, which float64 can still square.
        finite = (np.nan_to_num(side.astype(np.float32)) for side in (gap.got, gap.want))
        got, want = (side.astype(np.float64).reshape(-1, self.length) for side in finite)
        self._has_winners |= have_winners(want)
        self.picked += got.argmax(1).tolist()
        self.wanted += want.argmax(1).tolist()
        if self.kind is Answer.EMBEDDING:
            with np.errstate(all="ignore"):
                cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
            # A row of zeros has no direction to keep.
            self._cosines += np.nan_to_num(cosines[want.any(1)]).clip(-1, 1).tolist()

    @property
    def agreement(self) -> float | None:
        is_scores = self.kind in (Answer.CLASS, Answer.NEXT_TOKEN)
        return float(np.mean(np.equal(self.picked, self.wanted))) if is_scores and self._has_winners else None

    @property
    def cosine(self) -> float | None:
        return float(np.mean(self._cosines)) if self._cosines else None
